"""A running VM's NICs change at once. Rules: qemu-server, vmconfig_update_net in QemuServer.pm."""

import threading

from . import boot, options
from .errors import Refusal, bad_parameter

# A change of one of these, or of the model or the MAC, removes the device and adds another.
OF_THE_DEVICE = {*options.NIC_MODELS, "queues", "mtu"}
OF_THE_LINK = {"bridge", "tag", "trunks", "firewall", "link_down"}


def is_enabled(vm):
    features = vm.config.get("hotplug", "1")
    return features == "1" or "network" in features.split(",")


def change_nic(vm, option, value):
    """The guest loses that link for a while. If the change fails, it stays pending."""
    before = vm.config
    old, new = (options.properties(text or "") for text in (before.get(option), value))
    changed = {key for key in old | new if old.get(key) != new.get(key)}
    vm.config = {key: text for key, text in (before | {option: value}).items() if text is not None}
    try:
        boot.check_cards(vm, vm.proxmox.hosts[vm.host])
    except Refusal as refusal:
        vm.config = before
        _set_link(vm, option, up=False)  # it was unplugged first
        raise bad_parameter(option, f"hotplug problem - {refusal.message}") from None
    del vm.pending[option]
    if not changed & (OF_THE_DEVICE | OF_THE_LINK):
        return
    if old:
        vm.record("replug", option)
    _set_link(vm, option, up=False)
    if new and new.get("link_down") != "1":
        seconds = vm.proxmox.replug_seconds if changed & OF_THE_DEVICE else 0
        timer = threading.Timer(seconds, _reconnect, [vm, vm.machine, option])
        timer.daemon = True
        timer.start()


def _reconnect(vm, machine, option):
    if vm.machine is machine:
        _set_link(vm, option, up=True)


def _set_link(vm, option, *, up):
    """Only the first NIC carries traffic. The guest keeps the MAC that it has booted with."""
    if replug := getattr(vm.machine, "replug", None):
        wiring = boot.wiring(vm) if "net0" in vm.config else {}
        replug(wiring, up if option == "net0" else None)
