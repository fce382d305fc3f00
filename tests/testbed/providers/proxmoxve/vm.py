"""VmLegacy. Rules: proxmoxtf/resource/vm/vm.go and proxmox/nodes/vms/vms.go.

It gives no warnings: the bridge hides this resource's unless TF_LOG is set.
"""

import contextlib
import functools
import re
import time
import uuid
from typing import ClassVar

from ..resource import Failure, Resource
from ..values import UNKNOWN, changes
from . import vm_config
from .client import ApiError, Client, retrying

UNMODELLED = re.compile(
    r"(amdSev|audioDevice|clone|numas|template|tpmState|usbs|virtiofs|watchdog)\b.*"
)
NEEDS_SSH = re.compile(r"disks\[\d+\]\.fileId|initialization\.\w+DataFileId")
NEEDS_REBOOT = re.compile(
    r"(acpi|agent|bios|bootOrders|cpu|efiDisk|hostpcis|initialization|keyboardLayout|kvmArguments|machine"
    r"|memory|name|operatingSystem|rngs|scsiHardware|serialDevices|smbios|tabletDevice|vga)\b.*"
    r"|disks\[\d+\]\.(aio|cache|discard|iothread|ssd)"
)
NO_RESIZE = (
    "cannot resize disks while the VM is running because this change requires the VM to be "
    "powered off, but automatic power-offs/reboots are disabled by 'reboot_after_update = false'"
)
LONGEST_AGENT_WAIT, LONGEST_POWER_WAIT = 30, 60
SECONDS = {"s": 1, "m": 60, "h": 3600}


class Vm(Resource):
    defaults: ClassVar[dict] = vm_config.DEFAULTS
    replaced_by = r"vmId|efiDisk\.type|initialization\.type"

    @functools.cached_property
    def _api(self):
        return Client(self.config)

    def problems(self, inputs):
        found = [(key, "not in the stand-in") for key in inputs if UNMODELLED.fullmatch(key)]
        given = [path for path, _kind in changes(_hollow(inputs), inputs)]
        found += [(path, "needs SSH to the host") for path in given if NEEDS_SSH.fullmatch(path)]
        for path in ("cdrom", "initialization"):
            block = inputs.get(path)
            slot = block.get("interface", "ide2") if isinstance(block, dict) else UNKNOWN
            if slot != UNKNOWN and not re.fullmatch(r"(ide|sata|scsi)\d+", slot):
                found.append((f"{path}.interface", "must be one of ideN, sataN, scsiN"))
        return found

    def planned(self, inputs, state):
        # The bridge fills in the provider's default block, so no VM is without a CD drive.
        planned = super().planned({"cdrom": {}} | inputs, state)
        planned = {key: state[key] for key in ("vmId", "macAddresses") if key in state} | planned
        if isinstance(planned.get("smbios"), dict) and "uuid" in state.get("smbios", {}):
            planned["smbios"] = {"uuid": state["smbios"]["uuid"], **planned["smbios"]}
        cards = zip(_list(planned, "networkDevices"), state.get("networkDevices", []), strict=False)
        for card, old_card in cards:
            if "macAddress" in old_card:  # a create that failed has not read it back
                card.setdefault("macAddress", old_card["macAddress"])
        if _list(planned, "tags"):
            planned["tags"] = sorted(planned["tags"])
        if not planned.get("poolId") and "poolId" in state:
            planned["poolId"] = state["poolId"]  # that difference is suppressed
        if state.get("description") == "":
            planned.setdefault("description", "")  # to the provider's SDK, empty and unset are one
        # The bridge fills in limits of zero, and a read drops them (pulumi-proxmoxve#664).
        for disk in _list(planned, "disks"):
            disk.setdefault("speed", {"read": 0, "write": 0})
        if state and planned["started"] != state["started"]:
            planned["ipv4Addresses"] = UNKNOWN  # decided before ignoreChanges is
        return planned

    def replaces(self, path, planned):
        return super().replaces(path, planned) or (path == "nodeName" and not planned["migrate"])

    def preview(self, planned):
        return _with_uuid({"vmId": UNKNOWN, "macAddresses": UNKNOWN, **planned}, UNKNOWN)

    def id_of(self, state):
        return str(state["vmId"])

    def create(self, planned):
        vm = _with_uuid(planned, str(uuid.uuid4()))
        if "vmId" not in vm:
            vm["vmId"] = int(self._api.call("GET", "/cluster/nextid"))
        request = {**vm_config.options(vm), "vmid": vm["vmId"]}
        if vm.get("poolId"):
            request["pool"] = vm["poolId"]
        # "Already exists" is a 500, so it is tried again; and then it counts as a success.
        retrying(
            lambda: self._api.task("POST", f"/nodes/{vm['nodeName']}/qemu", request),
            lambda error: error.transient,
            is_done=lambda error: "already exists" in str(error),
        )
        with _recording_as_done(_with_uuid(planned, "") | {"vmId": vm["vmId"]}):
            imported = [disk for disk in vm.get("disks", []) if disk.get("importFrom")]
            self._resize(vm, {disk["interface"]: disk["size"] for disk in imported})
            if vm["started"] and not self._is_running(vm):
                self._start(vm)
            return self.read(vm)

    def read(self, state):
        """A VM that the token may not see is gone. Only a read finds one on another host."""
        listed = self._api.call("GET", "/cluster/resources", {"type": "vm"})
        if not (found := next((vm for vm in listed if vm["vmid"] == state["vmId"]), None)):
            return None
        place = {"nodeName": found["node"], "poolId": found.get("pool", "")}
        try:
            vm = self._observe(state | place)
        except ApiError as error:
            if error.missing:  # also if it has moved since it was listed
                return None
            raise
        if vm["started"]:
            self._wait_for_agent(vm)
        return vm

    def refreshed_inputs(self, inputs, state):
        """Of those that the bridge takes from the state, these are the ones that we ignore."""
        kept = "started", "description", "nodeName"
        return inputs | {key: state[key] for key in kept if state[key] != ""}

    def update(self, state, planned):
        vm = {key: value for key, value in planned.items() if value != UNKNOWN}
        changed = [path for path, _kind in changes(state, vm)]
        if any(re.fullmatch(r"nodeName|.*\.datastoreId", path) for path in changed):
            raise Failure("the stand-in moves neither VMs nor disks")
        with _recording_as_done(vm):
            self._change_pool(state, vm)
            # This asks the host in the state, so it fails for a VM that has moved.
            config = self._api.call("GET", f"{_path(vm)}/config")
            # The name is always sent, so any update fails on a VM that is locked.
            request = _config_changes(state, vm, config) | {"name": vm["name"]}
            retrying(
                lambda: self._api.call("PUT", f"{_path(vm)}/config", request),
                lambda error: "got timeout" in str(error),
            )
            growth = _growth(state, vm)
            if any(map(NEEDS_REBOOT.fullmatch, changed)) and self._is_running(vm):
                if vm["rebootAfterUpdate"]:
                    self._power_off(vm)
                elif growth:
                    raise Failure(NO_RESIZE, self._observe(vm))
            self._resize(vm, growth)
            if vm["started"] and not self._is_running(vm):
                self._start(vm)
            elif state["started"] and not vm["started"] and self._is_running(vm):
                self._power_off(vm)
            return self.read(vm)

    def delete(self, state):
        # This first question fails for a VM that is gone or has moved, until a refresh.
        if self._is_running(state):
            self._power_off(state, hard=state["stopOnDestroy"])
        takes_all = state.get("deleteUnreferencedDisksOnDestroy", True)
        request = {"destroy-unreferenced-disks": int(takes_all), "purge": 1}
        retrying(
            lambda: self._api.task("DELETE", f"{_path(state)}/", request),
            lambda error: error.transient and not error.missing,
        )

    def _observe(self, vm):
        vm = vm_config.observed(vm, self._api.call("GET", f"{_path(vm)}/config"))
        vm["macAddresses"] = [card["macAddress"] for card in vm.get("networkDevices", [])]
        return {**vm, "started": self._is_running(vm)}

    def _is_running(self, vm):
        return self._api.call("GET", f"{_path(vm)}/status/current")["status"] == "running"

    def _power_off(self, vm, *, hard=False):
        """Without the guest agent the provider pulls the plug, whatever its manual says."""
        if hard or not vm.get("agent", {}).get("enabled"):
            self._api.task("POST", f"{_path(vm)}/status/stop")
        else:
            request = {"forceStop": 1, "timeout": vm.get("timeoutShutdownVm", 1800)}
            self._api.task("POST", f"{_path(vm)}/status/shutdown", request)
        self._await_power(vm, is_running=False)

    def _start(self, vm):
        self._api.task("POST", f"{_path(vm)}/status/start")
        self._await_power(vm, is_running=True)

    def _await_power(self, vm, *, is_running):
        """For an HA guest, the task has only queued a request."""
        deadline = time.monotonic() + LONGEST_POWER_WAIT
        while self._is_running(vm) != is_running:
            if time.monotonic() > deadline:
                raise Failure(f'timeout while waiting for the state of VM "{vm["vmId"]}"')
            time.sleep(0.2)

    def _resize(self, vm, sizes):
        for slot, size in sizes.items():
            request = {"disk": slot, "size": f"{size}G"}
            resize = functools.partial(self._api.task, "PUT", f"{_path(vm)}/resize", request)
            retrying(resize, lambda error: "got timeout" in str(error), attempts=5)

    def _change_pool(self, old, new):
        if new.get("poolId") and old.get("poolId") != new["poolId"]:
            for pool, delete in ((old.get("poolId"), True), (new.get("poolId"), False)):
                if pool:
                    request = {"poolid": pool, "vms": new["vmId"], "delete": delete}
                    self._api.call("PUT", "/pools", request)

    def _wait_for_agent(self, vm):
        agent = vm.get("agent", {})
        if not agent.get("enabled") or agent.get("waitForIp", {}).get("disabled"):
            return
        parts = re.findall(r"(\d+)([smh])", agent["timeout"])
        timeout = sum(int(number) * SECONDS[unit] for number, unit in parts)
        deadline = time.monotonic() + min(timeout, LONGEST_AGENT_WAIT)
        while time.monotonic() < deadline:
            try:
                self._api.call("POST", f"{_path(vm)}/agent/ping")
            except ApiError as error:
                if error.status == 403:
                    return
                time.sleep(0.5)
            else:
                return
        if timeout > LONGEST_AGENT_WAIT:
            raise Failure(f"the real provider would wait {agent['timeout']} for a guest agent here")


@contextlib.contextmanager
def _recording_as_done(vm):
    """After a failure the state has what was wanted. Only a later read shows the truth."""
    try:
        yield
    except Failure as failure:
        raise Failure(str(failure), failure.state or vm) from None


def _growth(old, new):
    """By the state, and not by the VM."""
    sizes = {disk["interface"]: disk["size"] for disk in old.get("disks", [])}
    growth = {}
    for disk in new.get("disks", []):
        if disk["size"] < (size := sizes.get(disk["interface"], disk["size"])):
            raise Failure(f"Cannot shrink {disk['interface']} in VM {new['vmId']}")
        if disk["size"] > size:
            growth[disk["interface"]] = disk["size"]
    return growth


def _config_changes(old, new, config):
    before, after = vm_config.options(old), vm_config.options(new)
    request = {option: value for option, value in after.items() if before.get(option) != value}
    # A disk that exists keeps its volume, whatever it would now be imported from.
    old_disks = {disk["interface"]: disk for disk in old.get("disks", [])}
    for disk in new.get("disks", []):
        if (slot := disk["interface"]) in old_disks and slot in config:
            request.pop(slot, None)
            volume = config[slot].partition(",")[0]
            if (text := vm_config.disk_text(disk, volume)) != vm_config.disk_text(
                old_disks[slot], volume
            ):
                request[slot] = text
    if removed := sorted(before.keys() - after.keys()):
        request["delete"] = ",".join(removed)
    return request


def _with_uuid(vm, new_uuid):
    if not isinstance(vm.get("smbios"), dict):
        return dict(vm)
    return {**vm, "smbios": {"uuid": new_uuid, **vm["smbios"]}}


def _hollow(value):
    """The same blocks and lists with nothing in them."""
    if isinstance(value, dict):
        return {key: _hollow(item) for key, item in value.items()}
    return [_hollow(item) for item in value] if isinstance(value, list) else None


def _list(vm, key):
    return vm[key] if isinstance(vm.get(key), list) else []


def _path(vm):
    return f"/nodes/{vm['nodeName']}/qemu/{vm['vmId']}"
