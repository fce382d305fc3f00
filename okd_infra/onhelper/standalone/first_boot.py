"""Waits for cloud-init, then turns it off: a changed seed would give the VM new host keys."""

import subprocess
import sys
from pathlib import Path

_DISABLED = Path("/etc/cloud/cloud-init.disabled")
_FAILED = 1  # 2 only means warnings

if __name__ == "__main__" and not _DISABLED.exists():
    status = subprocess.run(["cloud-init", "status", "--wait", "--long"], stdout=sys.stderr)
    if status.returncode == _FAILED:
        sys.exit("cloud-init failed on the helper.")
    _DISABLED.touch()
    subprocess.run(["sync"], check=True)
