"""Settles the operations that Pulumi had begun when it was killed."""

from okd_infra.cli.deployment import Deployment, pulumi

_VM = "proxmoxve:index/vmLegacy:VmLegacy"


def settle(deployment: Deployment) -> list[str]:
    """A VM that came to exist is taken into the state: its node may have joined the cluster."""
    if not deployment.interrupted:
        return []
    existing = {vm.vm_id: vm for vm in deployment.access.vms().values()}
    adopted = {
        operation["resource"]["urn"]: vm
        for operation in deployment.interrupted
        if operation["type"] == "creating" and operation["resource"]["type"] == _VM
        if (vm := existing.get(int(operation["resource"]["inputs"]["vmId"])))
    }
    imports = [
        f"--import-pending-creates={word}"
        for urn, vm in adopted.items()
        for word in (urn, f"{vm.host}/{vm.vm_id}")
    ]
    # While an update runs, its lock makes this fail, and the message names `pulumi cancel`.
    pulumi(
        deployment.name, "refresh", "--yes", "--skip-preview", "--clear-pending-creates", *imports
    )
    return [*(f"took {vm.name} into the state" for vm in adopted.values()), "Now run pulumi up."]
