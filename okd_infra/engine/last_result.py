"""Lets a workstation step remember data from one update to the next."""

import json
import os
from typing import Any


def last_result() -> dict[str, Any]:
    """Returns this step's previous result. Unlike stack outputs, it survives a failed update."""
    return dict(json.loads(os.environ.get("PULUMI_COMMAND_STDOUT") or "{}"))
