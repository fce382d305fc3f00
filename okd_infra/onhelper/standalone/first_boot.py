"""Waits for cloud-init, then turns it off, because new cloud-init data would change host keys."""

import json
import os
import sys
import time
from pathlib import Path

_DISABLED = Path("/etc/cloud/cloud-init.disabled")
_RESULT = Path("/run/cloud-init/result.json")  # `cloud-init status` reads this, but starts slowly
_TIMEOUT_SECONDS = 900

if __name__ == "__main__" and not _DISABLED.exists():
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    while not _RESULT.exists():
        if time.monotonic() > deadline:
            sys.exit("cloud-init has not finished on the helper. Look at its console.")
        time.sleep(0.02)
    if errors := json.loads(_RESULT.read_text())["v1"]["errors"]:
        sys.exit(f"cloud-init failed on the helper: {errors}")
    _DISABLED.touch()
    os.sync()
