"""Migration. Rules: qemu-server, src/PVE/API2/Qemu.pm."""

from functools import partial

from .. import migration
from ..errors import Refusal, bad_parameter, flag
from .ha import as_blocking
from .qemu import VM
from .routing import route


@route(f"GET {VM}/migrate")
def preconditions(call, *, target=None):
    """Ignores `target`, and knows nothing of offline hosts, bridges, memory or snapshots."""
    call.proxmox.require_quorum()
    vm = call.vm("VM.Migrate")
    vm.check_lock()
    devices = migration.mapped_devices(vm)
    obstacles = {host: _obstacles(vm, host) for host in call.proxmox.hosts if host != vm.host}
    answer = {
        "running": int(vm.running),
        "allowed_nodes": [host for host, found in obstacles.items() if not found],
        "not_allowed_nodes": obstacles,  # the allowed ones too, with nothing in them
        "local_disks": [_local_disk(vm, each) for each in migration.local_references(vm)],
        "local_resources": list(devices) if vm.running else [],
        "mapped-resources": list(devices),
        "mapped-resource-info": {slot: {"name": name} for slot, name in devices.items()},
    }
    return answer | ({"has-dbus-vmstate": 1} if call.proxmox.release >= (9, 0) else {})


@route(f"POST {VM}/migrate", task=True)
def migrate(call, *, target, online="0", with_local_disks="0", targetstorage=None, **tuning):
    proxmox = call.proxmox
    if target == call.host.name:
        raise bad_parameter("target", "target is local node.")
    proxmox.require_quorum()
    if target not in proxmox.hosts:
        raise Refusal(f"no such cluster node '{target}'")
    for name in ("force", "migration_type", "migration_network"):
        if tuning.get(name, "0") != "0":
            raise bad_parameter(name, "Only root may use this option.")
    vm = call.vm("VM.Migrate")
    vm.check_lock()
    if vm.running and not flag("online", online):
        raise Refusal("can't migrate running VM without --online")
    other_storage = None if targetstorage == "1" else targetstorage
    _check_storages(call, vm, target, other_storage)
    if vm.managed_by_ha:
        return call.ha_task("hamigrate", partial(_ask_ha, proxmox.ha, target))
    copies_disks = flag("with-local-disks", with_local_disks)
    move = migration.Migration(
        vm, target, with_local_disks=copies_disks, target_storage=other_storage
    )
    return call.task("qmigrate", vm.id, move.run)


def _ask_ha(ha, target, vm_id):
    if ha.request_migration(vm_id, target):
        raise Refusal(f"cannot migrate resource 'vm:{vm_id}' to node '{target}':")


def _check_storages(call, vm, target, other_storage):
    if not other_storage:
        for reference in migration.references(vm):
            if reference.attached:
                call.proxmox.storage_on(target, reference.storage)
        return
    if ":" in other_storage:
        raise Refusal("the stand-in takes one target storage, and no map")
    call.token.require(f"/vms/{vm.id}", "VM.Config.Disk")
    storage = call.proxmox.storage_on(target, other_storage)
    call.token.require(f"/storage/{storage.name}", "Datastore.AllocateSpace")
    if "images" not in storage.content:
        raise Refusal(f"storage '{storage.name}' does not support vm images")


def _obstacles(vm, host):
    names = {each.storage for each in migration.references(vm) if each.attached}
    storages = [vm.proxmox.storages[name] for name in sorted(names)]
    unavailable = [each.name for each in storages if not (each.enabled and each.is_on(host))]
    found = {
        "unavailable_storages": unavailable,
        "unavailable-resources": migration.missing_devices(vm, host),
        "blocking-ha-resources": as_blocking(vm.proxmox.ha.blockers(vm.id, host)),
    }
    return {kind: names for kind, names in found.items() if names}


def _local_disk(vm, reference):
    volume = vm.proxmox.storages[reference.storage].volumes(vm.host).get(reference.volume_id)
    entry = {"volid": reference.volume_id, "drivename": reference.slot, "shared": 0}
    entry |= {"cdrom": int(reference.cdrom), "is_unused": 0, "is_attached": int(reference.attached)}
    if reference.in_snapshot:
        entry["referenced_in_snapshot"] = dict.fromkeys(vm.snapshots, 1)
    return entry | ({"size": volume.size} if volume else {})
