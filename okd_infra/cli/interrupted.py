"""Settles the operations that Pulumi had begun when it was killed."""

import json
import tempfile
from pathlib import Path

from okd_infra.cli.deployment import Deployment, pulumi

_VM = "proxmoxve:index/vmLegacy:VmLegacy"


def settle(deployment: Deployment) -> list[str]:
    """A VM that came to exist is taken into the state: its node may have joined the cluster.

    `pulumi refresh --import-pending-creates` would drop it. Any other operation can run again.
    """
    if not deployment.is_interrupted:
        return []
    existing = {vm.vm_id: vm for vm in deployment.access.vms().values()}
    exported = json.loads(pulumi(deployment.name, "stack", "export"))
    state, done = exported["deployment"], []
    for operation in state.pop("pending_operations", []):
        resource = operation["resource"]
        if (operation["type"], resource["type"]) != ("creating", _VM):
            continue
        if vm := existing.get(int(resource["inputs"]["vmId"])):
            state["resources"].append(
                resource | {"id": str(vm.vm_id), "outputs": resource["inputs"]}
            )
            done.append(f"took {vm.name} into the state")
    with tempfile.TemporaryDirectory(prefix="okd-infra-") as folder:
        (file := Path(folder, "state.json")).write_text(json.dumps(exported))
        # While an update runs, its lock makes this fail, and the message names `pulumi cancel`.
        pulumi(deployment.name, "stack", "import", "--file", str(file))
    pulumi(deployment.name, "refresh", "--yes", "--skip-preview")
    return [*done, "Now run pulumi up."]
