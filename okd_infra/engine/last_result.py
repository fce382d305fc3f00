"""How a step on the workstation remembers something from one update to the next."""

import json
import os
from typing import Any


def last_result() -> dict[str, Any]:
    """It outlasts a failed update. The stack's outputs never get that far."""
    return dict(json.loads(os.environ.get("PULUMI_COMMAND_STDOUT") or "{}"))
