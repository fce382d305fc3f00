"""Finds a VM on its current host, powers it on or off, and waits until that has happened.

For a guest of Proxmox HA, the task only queues a request. HA acts on it later, and may move the VM.
"""

import time
from dataclasses import dataclass
from typing import Literal, Protocol

from okd_infra.errors import UserError
from okd_infra.hypervisors.proxmox.api import Api, Refused

Action = Literal["start", "shutdown", "stop"]

HA_SECONDS = 240  # a host or a manager that was idle may wait two minutes for its lock
POLL_SECONDS = 1.0
_TASK_SECONDS = 300
_VERBS = {"start": "start", "shutdown": "shut down", "stop": "stop"}
# In these states HA starts a guest that is off.
_KEEPS_RUNNING = {"started", "request_start", "request_start_balance", "migrate", "relocate"}


class KnownVm(Protocol):
    """A VM as it was listed. It may have left that host since."""

    @property
    def vm_id(self) -> int: ...

    @property
    def name(self) -> str: ...

    @property
    def host(self) -> str: ...


@dataclass(frozen=True)
class PowerState:
    host: str
    is_running: bool
    is_ha_managed: bool
    ha_state: str | None  # None until the HA manager has seen the guest

    def is_result_of(self, action: Action) -> bool:
        if action == "start":
            return self.is_running
        return not (self.is_running or self.ha_state in _KEEPS_RUNNING)


def locations(api: Api) -> dict[int, str]:
    """Returns each guest's host, by id. Unlike the rest of the cluster's list, that never lags."""
    return {each["vmid"]: each["node"] for each in api.get("cluster", "resources", type="vm")}


def read(api: Api, vm: KnownVm) -> PowerState:
    """Asks for the VM's current state, on whichever host has it now."""
    try:
        return _read_on(api, vm.host, vm.vm_id)
    except Refused:
        host = locations(api).get(vm.vm_id, vm.host)
        if host == vm.host:
            raise
        return _read_on(api, host, vm.vm_id)


def _read_on(api: Api, host: str, vm_id: int) -> PowerState:
    status = api.get("nodes", host, "qemu", vm_id, "status", "current")
    ha = status.get("ha", {})
    return PowerState(host, status["status"] == "running", bool(ha.get("managed")), ha.get("state"))


def change(api: Api, vm: KnownVm, action: Action, timeout: int = 0) -> PowerState:
    """Returns the VM's state afterwards. A shutdown cuts the power after `timeout` seconds."""
    what = f"{_VERBS[action]} {vm.name}"
    limits = {"timeout": int(timeout), "forceStop": 1} if action == "shutdown" else {}

    def request() -> object:
        if (state := read(api, vm)).is_result_of(action):
            return None
        _refuse_ha_error(vm, what, state)
        return api.send("post", "nodes", state.host, "qemu", vm.vm_id, "status", action, **limits)

    api.change(what, request, timeout + _TASK_SECONDS, is_repeatable=True)
    deadline = time.monotonic() + timeout + HA_SECONDS
    while (state := read(api, vm)).is_ha_managed and not state.is_result_of(action):
        _refuse_ha_error(vm, what, state)
        if time.monotonic() > deadline:
            raise UserError(
                f"Proxmox HA did not {what} within {timeout + HA_SECONDS:g} s, and may still do so"
                f"\n  see vm:{vm.vm_id} under Datacenter > HA, then try again"
            )
        time.sleep(POLL_SECONDS)
    return state


def _refuse_ha_error(vm: KnownVm, what: str, state: PowerState) -> None:
    if state.ha_state == "error":
        raise UserError(
            f"Proxmox HA cannot {what}, which is in the state error\n"
            f"  fix what its last task on {state.host} names, "
            f"then run on a Proxmox host: ha-manager set vm:{vm.vm_id} --state disabled"
        )
