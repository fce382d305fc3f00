"""Decides which hypervisor a lab, a saved request or a VM in Pulumi's state belongs to."""

from okd_infra.engine.state_file import Resource
from okd_infra.hypervisors.base import Hypervisor, Request
from okd_infra.hypervisors.libvirt.control import LibvirtHypervisor
from okd_infra.hypervisors.none import NoHypervisor
from okd_infra.hypervisors.proxmox import state_repair as proxmox_state
from okd_infra.hypervisors.proxmox.control import ProxmoxHypervisor
from okd_infra.remote.access import Access

# The key is the section of the stack file. A saved request has its login under the same key.
_BY_SECTION: dict[str, type[Hypervisor]] = {
    "proxmox": ProxmoxHypervisor,
    "libvirt": LibvirtHypervisor,
}
_BY_RESOURCE_TYPE: dict[str, type[Hypervisor]] = {
    proxmox_state.VM: ProxmoxHypervisor,
    "command:local:Command": LibvirtHypervisor,
}


def for_lab(access: Access) -> Hypervisor:
    section = access.plan.hardware.section
    return _BY_SECTION[section](access) if section else NoHypervisor(access)


def for_request(request: Request) -> type[Hypervisor]:
    """The hypervisor whose login a step's request holds."""
    # There is no login for an existing machine, nor in a retire-node request that 0.2.0 saved.
    named = (hypervisor for section, hypervisor in _BY_SECTION.items() if section in request)
    return next(named, NoHypervisor)


def vm_identity(vm: Resource) -> tuple[int, str]:
    """Returns the id and UUID of a VM in the state, whichever hypervisor the plan names."""
    return _BY_RESOURCE_TYPE[vm["type"]].identity(vm)
