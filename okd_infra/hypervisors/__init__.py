"""Everything that depends on where the VMs run.

`base` defines what a hypervisor must do, and `registry` picks one. Only the `ownership` modules,
which declare the Pulumi resources, import Pulumi.
"""

from okd_infra.hypervisors.registry import for_lab, for_request, vm_identity

__all__ = ["for_lab", "for_request", "vm_identity"]
