"""Warns of a Pulumi CLI that is old enough to damage a stack's state."""

import os
import re
import subprocess

from okd_infra.findings import Finding

# 3.126 fixes a failed step under --continue-on-error (pulumi/pulumi#16733), and 3.131 the
# retry of a failed delete-before-replace (pulumi/pulumi#17146), and --target beside a component
# that has left the program.
SAFE_SINCE = (3, 131)


def outdated() -> Finding | None:
    version = _version()
    if not version or version >= SAFE_SINCE:
        return None
    return Finding(
        "pulumi",
        "warning",
        "Pulumi {}.{} can leave a stack's state invalid when an update fails".format(*version),
        "upgrade to {}.{} or later".format(*SAFE_SINCE),
    )


def _version() -> tuple[int, int] | None:
    """The version of the `pulumi` on PATH. The engine does not tell a program its version."""
    offline = os.environ | {"PULUMI_SKIP_UPDATE_CHECK": "true"}
    try:
        done = subprocess.run(["pulumi", "version"], env=offline, capture_output=True, timeout=10)
    except (OSError, subprocess.TimeoutExpired):
        return None
    found = re.match(rb"v?([0-9]+)\.([0-9]+)\.", done.stdout)
    return (int(found[1]), int(found[2])) if found else None
