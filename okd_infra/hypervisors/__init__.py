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
    assert steps
    return steps.STEPS[name](request)


Resize = dict[str, Any]


def resize(request: Resize, before: Mapping[str, Any]) -> object:
    name = "fit-disks" if "proxmox" in request else "fit-vms"
    return run_step(name, {**request, "done": before.get("vms", {})})


def data_disks(request: Mapping[str, Any]) -> list[str]:
    module = next((module for key, module in _STEPS.items() if key in request), None)
    return import_module(f"{__name__}.{module}").data_disks(request) if module else []
