"""VMs. Rules: qemu-server, src/PVE/API2/Qemu.pm."""

import hashlib
import re
import time
import uuid
from functools import partial

from .. import drives, options, tags
from ..errors import Refusal, bad_parameter, flag
from ..vm import Vm
from .routing import route

VM = "/nodes/{node}/qemu/{vmid}"
CHECKS_TAGS_AT_CREATION = (9, 2, 5)  # came out with qemu-server 9.2.0
SIZE_UNITS = {"": 0, "K": 10, "M": 20, "G": 30, "T": 40}


def labels(vm):
    """Read from the config, so these never lag."""
    return {"vmid": vm.id} | {key: vm.config[key] for key in ("tags", "lock") if key in vm.config}


def vm_summary(vm):
    return vm.summary | labels(vm)


@route("GET /nodes/{node}/qemu")
def listing(call):
    here = (vm for vm in list(call.proxmox.vms.values()) if vm.host == call.host.name)
    return [vm_summary(vm) for vm in here if call.token.may(f"/vms/{vm.id}", "VM.Audit")]


@route("POST /nodes/{node}/qemu", task=True)
def create(call, *, vmid, pool=None, **config):
    proxmox, vm_id = call.proxmox, int(vmid)
    if not 100 <= vm_id <= 999_999_999:
        raise bad_parameter("vmid", "invalid format - value does not look like a valid VM ID")
    proxmox.require_quorum()
    if pool and pool not in proxmox.pools:
        raise Refusal(f"pool '{pool}' does not exist")
    call.token.require_on_vm(vm_id, pool, "VM.Allocate")
    _check(call, vm_id, pool, config)
    with proxmox.lock:
        _check_unused(proxmox, vm_id)
        vm = Vm(proxmox, vm_id, call.host.name)
        vm.lock = "create"
        vm.outrun_statistics(is_new=True)
        proxmox.vms[vm_id] = vm

    def work(_log):
        generated = {"smbios1": f"uuid={uuid.uuid4()}", "vmgenid": str(uuid.uuid4())}
        stored = generated | _as_stored(config)
        try:
            if "tags" in stored and proxmox.release >= CHECKS_TAGS_AT_CREATION:
                tags.check(proxmox, vm_id, None, stored["tags"])
            vm.configure(stored)
        except Refusal as refusal:
            raise Refusal(f"unable to create VM {vm_id} - {refusal.message}") from None
        vm.lock, vm.pool = None, pool
        vm.record("create")

    return call.task("qmcreate", vm_id, work, undo=vm.discard)


@route(f"DELETE {VM}", task=True)
def destroy(call, *, purge="0", destroy_unreferenced_disks="0"):
    vm = call.vm("VM.Allocate")
    if vm.config.get("protection") == "1":
        raise Refusal(f"can't remove VM {vm.id} - protection mode enabled")
    if vm.id in call.proxmox.ha.resources and not flag("purge", purge):
        raise Refusal(
            f"unable to remove VM {vm.id} - used in HA resources and purge parameter not set."
        )
    if vm.running:
        raise Refusal(f"VM {vm.id} is running - destroy failed")
    takes_all = flag("destroy-unreferenced-disks", destroy_unreferenced_disks)
    return call.task_on(vm, "qmdestroy", lambda _log: vm.destroy(unreferenced=takes_all))


@route(f"GET {VM}/config")
def config(call, *, current="0"):
    vm = call.vm("VM.Audit")
    values = vm.config if flag("current", current) else vm.next_config
    return {option: _typed(option, value) for option, value in values.items()} | _digest(vm)


@route(f"GET {VM}/pending")
def pending(call):
    vm = call.vm("VM.Audit")
    entries = {key: {"key": key, "value": _typed(key, value)} for key, value in vm.config.items()}
    for key, value in vm.pending.items():
        change = {"delete": 1} if value is None else {"pending": _typed(key, value)}
        entries.setdefault(key, {"key": key}).update(change)
    return list(entries.values())


@route(f"PUT {VM}/config")
def configure(call, *, delete="", digest=None, **config):
    _configuring(call, delete, digest, config)(None)


@route(f"POST {VM}/config", task=True)
def configure_in_task(call, *, delete="", digest=None, **config):
    return call.task("qmconfig", call.path["vmid"], _configuring(call, delete, digest, config))


@route(f"PUT {VM}/cloudinit")
def rebuild_cloud_init(call):
    call.vm("VM.Config.Cloudinit")


@route(f"PUT {VM}/resize", task=True)
def resize(call, *, disk, size):
    vm = call.vm("VM.Config.Disk")
    if not (wanted := re.fullmatch(r"(\+?)(\d+)([KMGT]?)", size)):
        raise bad_parameter("size", "value does not match the regex pattern")

    def work(_log):
        if not (volume := vm.disks.get(disk)):
            raise Refusal(f"disk '{disk}' does not exist")
        new_size = (int(wanted[2]) << SIZE_UNITS[wanted[3]]) + (volume.size if wanted[1] else 0)
        if new_size < volume.size:
            raise Refusal("shrinking disks is not supported")
        volume.size = new_size
        vm.config[disk] = options.drive_text(
            {**vm.drives[disk], "size": drives.size_text(new_size)}
        )
        vm.record("resize", {disk: size})

    return call.task_on(vm, "resize", work)


@route(f"GET {VM}/status/current")
def status(call):
    vm = call.vm("VM.Audit")
    entry = vm_summary(vm)
    ha = {"state": call.proxmox.ha.state_of(vm.id)} if vm.managed_by_ha else {}
    entry |= {"qmpstatus": entry["status"], "ha": {"managed": int(vm.managed_by_ha), **ha}}
    return {**entry, "agent": 1} if vm.agent_enabled else entry


@route(f"POST {VM}/status/start", task=True)
def start(call, *, timeout=None):
    call.proxmox.require_quorum()
    return call.power_task(
        "qmstart", Vm.start, partial(call.proxmox.ha.request_state, state="started")
    )


@route(f"POST {VM}/status/stop", task=True)
def stop(call, *, timeout=None, overrule_shutdown="0"):
    return call.power_task("qmstop", Vm.cut_power, partial(call.proxmox.ha.request_stop, timeout=0))


@route(f"POST {VM}/status/shutdown", task=True)
def shut_down(call, *, timeout="60", forceStop="0"):
    force = flag("forceStop", forceStop)

    def work(vm):
        try:
            vm.shut_down(int(timeout))
        except Refusal:
            if not force:
                raise
            vm.cut_power()

    ask_ha = partial(call.proxmox.ha.request_stop, timeout=int(timeout))
    return call.power_task("qmshutdown", work, ask_ha)


@route(f"POST {VM}/status/reboot", task=True)
def reboot(call, *, timeout="60"):
    vm = call.vm("VM.PowerMgmt")
    if not vm.running:
        raise Refusal(f"VM {vm.id} not running")

    def work(_log):
        vm.shut_down(int(timeout))
        vm.start()

    return call.task_on(vm, "qmreboot", work)


@route(f"POST {VM}/agent/ping")
def ping_agent(call):
    _with_agent(call)
    return {"result": {}}


@route(f"GET {VM}/agent/network-get-interfaces")
def addresses(call):
    vm = _with_agent(call)
    address = {"ip-address": vm.machine.address, "ip-address-type": "ipv4", "prefix": 24}
    mac = next(iter(options.properties(vm.config["net0"]).values())).lower()
    return {"result": [{"name": "enp6s18", "hardware-address": mac, "ip-addresses": [address]}]}


def _with_agent(call):
    vm = call.vm("VM.GuestAgent.Audit", "VM.Monitor")
    if not vm.agent_enabled:
        raise Refusal("No QEMU guest agent configured")
    if not vm.running:
        raise Refusal(f"VM {vm.id} is not running")
    if not getattr(vm.machine, "agent_answers", bool)():
        raise Refusal("QEMU guest agent is not running")
    return vm


@route(f"GET {VM}/feature")
def has_feature(call, *, feature):
    vm = call.vm("VM.Audit")
    if feature not in ("snapshot", "clone", "copy"):
        raise bad_parameter(
            "feature", f"value '{feature}' does not have a value in the enumeration"
        )
    return {"hasFeature": int(feature == "copy" or vm.can_snapshot), "nodes": [vm.host]}


@route(f"GET {VM}/snapshot")
def snapshots(call):
    vm = call.vm("VM.Audit")
    here = {"name": "current", "description": "You are here!", "running": int(vm.running)}
    return [*vm.snapshots.values(), here]


@route(f"POST {VM}/snapshot", task=True)
def take_snapshot(call, *, snapname, description="", vmstate="0"):
    vm = call.vm("VM.Snapshot")
    if not re.fullmatch(r"[A-Za-z][\w-]{1,39}", snapname):
        raise bad_parameter("snapname", f"invalid format - invalid configuration ID '{snapname}'")
    if snapname.lower() in ("current", "pending"):
        raise Refusal(f"unable to use snapshot name '{snapname}' (reserved name)")
    entry = {"name": snapname, "description": description, "snaptime": int(time.time())}
    entry["vmstate"] = int(flag("vmstate", vmstate) and vm.running)

    def work(_log):
        if snapname in vm.snapshots:
            raise Refusal(f"snapshot name '{snapname}' already used")
        if not vm.can_snapshot:
            raise Refusal("snapshot feature is not available")
        vm.snapshots[snapname], vm.snapshot_configs[snapname] = entry, dict(vm.config)
        vm.record("snapshot", {"name": snapname, "running": vm.running})

    return call.task_on(vm, "qmsnapshot", work)


@route(f"DELETE {VM}/snapshot/{{snapname}}", task=True)
def delete_snapshot(call, *, force="0"):
    vm, name = call.vm("VM.Snapshot"), call.path["snapname"]

    def work(_log):
        if name not in vm.snapshots:
            raise Refusal(f"snapshot '{name}' does not exist")
        if "snapstate" in vm.snapshots[name] and not flag("force", force):
            vm.snapshots[name]["snapstate"], vm.lock = "delete", "snapshot-delete"
            raise Refusal("could not find any snapshots to destroy; check snapshot names.")
        del vm.snapshots[name]

    return call.task_on(vm, "qmdelsnapshot", work)


def _configuring(call, delete, digest, config):
    vm = call.vm()
    changes = dict.fromkeys(re.findall(r"[^,; ]+", delete)) | config
    if not changes:
        raise Refusal("no options specified")
    _check(call, vm.id, None, changes)
    vm.check_lock()
    for slot in filter(options.DRIVE.fullmatch, changes):
        for text in filter(None, (vm.config.get(slot), changes[slot])):
            drives.require_right_to_change(call.token, vm.id, text)
    if "tags" in changes:
        new_tags = options.as_stored("tags", changes["tags"])
        tags.check(call.proxmox, vm.id, vm.config.get("tags"), new_tags)

    def work(_log):
        with vm.locked():
            if digest not in (None, _digest(vm)["digest"]):
                raise Refusal("checksum mismatch (file change by other user?)")
            call.proxmox.require_writable(vm.config_file)
            vm.configure(_as_stored(changes))
            vm.record("configure", changes)

    return work


def _check(call, vm_id, pool, config):
    for option, value in config.items():
        if value is None and re.fullmatch(r"(usb|hostpci|virtiofs|numa)\d+|tpmstate0", option):
            continue  # never set here, and Proxmox only warns of deleting what is not
        if not options.DRIVE.fullmatch(option):
            options.check(call.proxmox, vm_id, pool, option, value)
        elif value is not None:
            drives.check(call.proxmox, call.host.name, option, value)


def _check_unused(proxmox, vm_id):
    if other := proxmox.vms.get(vm_id):
        raise Refusal(
            f"unable to create VM {vm_id} - VM {vm_id} already exists on node '{other.host}'"
        )


def _as_stored(config):
    return {option: options.as_stored(option, value) for option, value in config.items()}


def _typed(option, value):
    return int(value) if option in options.NUMERIC else value


def _digest(vm):
    return {"digest": hashlib.sha1(repr((vm.config, vm.pending)).encode()).hexdigest()}
