"""The task that registers the VMs with Proxmox HA, or takes them out."""

from collections.abc import Iterator, Mapping

from okd_infra.findings import Finding
from okd_infra.onhelper.tasks import Journal, Task
from okd_infra.remote.access import Access

NAME = "applying proxmox.ha"


def tasks(
    access: Access,
    uuids: Mapping[str, str],
    journal: Journal,
    attempt: str,
    warnings: list[Finding],
) -> Iterator[Task]:
    """Yields the task even if the setting is off, since a failed update may have left entries."""
    plan = access.plan
    if not (settings := plan.settings.proxmox):
        return

    def apply() -> bool:
        datacenter = access.hypervisor.datacenter()
        assert datacenter
        warnings.extend(datacenter.apply_ha(was_on=bool(journal.result_of(NAME))))
        return settings.ha

    # A deleted VM loses its HA resource. A new helper shows by its host key, a node by its UUID.
    vms = [uuids, access.host_keys, [[vm.host, vm.disks, vm.pci] for vm in plan.vms]]
    classes = [each.proxmox for each in plan.settings.storage.values()]
    inputs = [vms, settings.hosts, settings.storage, classes, attempt] if settings.ha else []
    yield Task(NAME, apply, inputs)
