"""Works out a node's `agent` option, for a VM that the provider created without ours.

The option is written only while the VM is off. On a running VM it would be pending, and the
provider, which reads pending values, would wait 15 minutes for the agent at every refresh.
"""

from collections.abc import Mapping
from typing import Any

# A freeze stalls etcd. Proxmox 8 knows only this name of the option, and 9.2 takes it as an alias.
_NO_FREEZE = "freeze-fs-on-backup=0"


def is_enabled(config: Mapping[str, Any]) -> bool:
    return not {"1", "enabled=1"}.isdisjoint(_parts(config))


def option_to_write(config: Mapping[str, Any]) -> str | None:
    """Returns the option with the agent enabled, unless it is right. The user's own parts stay."""
    others = [part for part in _parts(config) if "=" in part and not part.startswith("enabled=")]
    if not any("freeze" in part for part in others):
        others.append(_NO_FREEZE)
    elif is_enabled(config):
        return None
    return ",".join(["enabled=1", *others])


def _parts(config: Mapping[str, Any]) -> list[str]:
    return str(config.get("agent", "")).split(",")
