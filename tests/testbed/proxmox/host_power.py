"""A host goes off and comes back. Rules: pve-manager, startall and stopall in PVE/API2/Nodes.pm."""

import contextlib
import itertools
import time
from concurrent.futures import ThreadPoolExecutor

from . import options
from .errors import Refusal
from .vm import Vm

SHUTDOWN_TIMEOUT = 180
LAST = 2**31  # the place in the start order of a guest that has none


def cut_power(proxmox, host):
    guests = _guests(proxmox, host)
    for vm in guests:
        vm.statistics()  # the last that the other hosts hear
    host.online, host.went_off_at = False, time.monotonic()
    for task in list(proxmox.tasks.values()):
        if task.host == host.name:
            task.die()
    if host.name == proxmox.endpoint_host:
        proxmox.set_endpoint_link(up=False)
    _for_all_at_once(Vm.cut_power, guests)


def shut_down(proxmox, host):
    """Guests go in the reverse of their start order. One that is locked runs until the end."""
    guests = sorted(_guests(proxmox, host), key=_start_order, reverse=True)
    for _order, group in itertools.groupby(guests, _start_order):
        _for_all_at_once(_stop, [vm for vm in group if not vm.lock and not vm.managed_by_ha])
    cut_power(proxmox, host)


def power_on(proxmox, host):
    """A host starts its guests once there is a quorum, which may be when another host is back."""
    if host.online:
        return
    host.online, host.went_off_at, host.awaits_quorum = True, None, True
    if host.name == proxmox.endpoint_host:
        proxmox.set_endpoint_link(up=True)
    for each in proxmox.hosts.values():
        if each.online and each.awaits_quorum and proxmox.quorate:
            each.awaits_quorum = False
            _start_guests(proxmox, each)


def _start_guests(proxmox, host):
    for vm in sorted(_guests(proxmox, host), key=lambda vm: (_start_order(vm), vm.id)):
        if vm.lock == "backup":
            vm.lock = None
        if vm.config.get("onboot") == "1" and not vm.managed_by_ha:
            with contextlib.suppress(Refusal):
                vm.check_lock()
                vm.start()


def _stop(vm):
    try:
        vm.shut_down(SHUTDOWN_TIMEOUT)
    except Refusal:
        vm.cut_power()


def _guests(proxmox, host):
    return [vm for vm in list(proxmox.vms.values()) if vm.host == host.name]


def _start_order(vm):
    return int(options.properties(vm.config.get("startup", "")).get("order", LAST))


def _for_all_at_once(act, guests):
    with ThreadPoolExecutor(len(guests) or 1) as pool:
        list(pool.map(act, guests))
