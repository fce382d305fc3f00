"""`stop`, `start` and `restart` against Proxmox alone. No helper answers."""

import pytest

from okd_infra.errors import UserError
from okd_infra.hypervisors import isos
from okd_infra.hypervisors.power import Power
from okd_infra.onhelper.protocol import UNCORDON
from okd_infra.operations.consent import Consent
from okd_infra.remote.ssh import Unreachable


@pytest.fixture
def lab(make_lab, monkeypatch):
    def unreachable(*_):
        raise Unreachable("no helper")

    monkeypatch.setattr(Power, "_cluster", unreachable)
    monkeypatch.setattr(Power, "_await_login", lambda *_: None)
    monkeypatch.setattr(Power, "follow", lambda *_: None)
    lab = make_lab("proxmox.hosts: [a, b, c], bootstrap: false")
    lab.create_own_vms()
    return lab


def power(lab):
    return Power(lab.access, Consent(), lambda _line: None)


def running(lab):
    return sorted(vm.name for vm in lab.server.vms.values() if vm.running)


def test_a_start_right_after_a_stop_starts_everything(lab):
    everything = running(lab)
    power(lab).stop(force=False)
    assert running(lab) == []
    power(lab).start()
    assert running(lab) == everything


def test_the_commands_see_a_vms_power_as_it_is_now(lab):
    def listed_as_running():
        found = lab.access.hypervisor.list_guests([], lab.access.plan.tag)
        return sorted(guest.name for guest in found.values() if guest.is_running)

    everything = running(lab)
    power(lab).stop(force=False)
    lab.server.lag = 0
    assert listed_as_running() == []
    lab.server.lag = 3600
    power(lab).start()
    assert listed_as_running() == everything
    lab.server.lag = 0
    assert listed_as_running() == everything
    lab.server.lag = 3600
    power(lab).stop(force=False)
    assert listed_as_running() == []


def test_a_locked_vm_is_named_before_anything_stops(lab):
    lab.server.vm("okd-helper").lock = "backup"
    with pytest.raises(UserError, match=r"helper is locked \(backup\)") as refused:
        power(lab).stop(force=False)
    assert lab.server.journal == []
    lab.server.shell(str(refused.value).rpartition(": ")[2])
    power(lab).stop(force=False)
    assert running(lab) == []


def test_a_host_that_is_off_holds_up_only_its_own_vms(lab):
    lab.server.vm("okd-control-plane-3").cut_power()
    lab.server.hosts["c"].online = False
    absence = "control-plane-3 cannot be reached: c does not answer"
    with pytest.raises(UserError, match=absence):
        power(lab).restart(["control-plane-3"])
    power(lab).restart([])
    isos.remove(lab.access)
    with pytest.raises(UserError, match=f"the rest is stopped, but {absence}"):
        power(lab).stop(force=False)
    assert running(lab) == []
    with pytest.raises(UserError, match=f"the rest is on, but {absence}"):
        power(lab).start()
    assert len(running(lab)) == 3

    lab.server.hosts["c"].online = True
    power(lab).start()
    assert len(running(lab)) == 4


@pytest.mark.parametrize(
    ("off", "uncordoned"), [("c", ["control-plane-1", "control-plane-2"]), ("bc", [])]
)
def test_a_start_beside_a_dead_host_uncordons_the_rest_if_it_has_the_quorum(
    lab, monkeypatch, off, uncordoned
):
    power(lab).stop(force=False)
    for host in off:
        lab.server.hosts[host].online = False
    calls = []
    monkeypatch.setattr(Power, "follow", lambda _, rpc, nodes, __: calls.append((rpc, nodes)))
    with pytest.raises(UserError):
        power(lab).start()
    assert [node.name for rpc, nodes in calls if rpc is UNCORDON for node in nodes] == uncordoned


def test_a_vm_without_a_cd_drive_has_no_cd_volume(lab):
    lab.server.vm("okd-control-plane-1").configure({"ide2": None})
    assert lab.access.hypervisor.vms()["control-plane-1"].cd_volume() is None
