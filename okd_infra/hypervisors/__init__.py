"""All that depends on where the VMs run.

`hardware` has the facts, `control` the ways to act, and `ownership` the Pulumi resources.
"""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

_STEPS = {"libvirt": "libvirt.steps", "proxmox": "proxmox.guards"}


def run_step(name: str, request: Mapping[str, Any]) -> object:
    """One that takes no plan. Its request has the login under the hypervisor's name."""
    module = next((module for key, module in _STEPS.items() if key in request), None)
    steps = import_module(f"{__name__}.{module}") if module else None
    if name == "retire-node":
        from okd_infra.live.farewells import retire_node

        # There is no login for an existing machine, nor in a request that 0.2.0 saved.
        return retire_node(request, steps.data_disks(request) if steps else [])
    assert steps
    return steps.STEPS[name](request)
