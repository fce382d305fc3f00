"""Files go in together or not at all."""

import grp
import json
import os
import socket
from dataclasses import asdict
from pathlib import Path

import pytest

from okd_infra.onhelper import paths
from okd_infra.onhelper.handlers.files import repair
from okd_infra.onhelper.host import transaction
from okd_infra.onhelper.host.system import Failure

GROUP = grp.getgrgid(os.getgid()).gr_name


@pytest.fixture
def etc(helper):
    helper.program("checker", 'if grep nonsense "$1"; then echo "is no directive"; exit 1; fi')
    return helper.root / "etc"


@pytest.fixture
def service(etc):
    """A daemon with the file NAME.conf, and with more by name."""

    def service(name, content, more=None, *, needs_restart=False, **fields):
        main = {"checker": ["checker"], "needs_restart": needs_restart}
        plain = {"mode": 0o644, "group": GROUP, "checker": [], "needs_restart": False}
        files = [plain | main | {"path": str(etc / f"{name}.conf"), "content": content}]
        files += [plain | {"path": str(etc / k), "content": v} for k, v in (more or {}).items()]
        empty = {"listens": [], "after_change": [], "after_removal": [], "is_the_machines": False}
        return empty | {"name": name, "unit": name, "files": files} | fields

    return service


def apply(*services):
    transaction.apply(transaction.DAEMONS, list(services))


def files(etc):
    return {str(f.relative_to(etc)): f.read_text() for f in etc.rglob("*") if f.is_file()}


def running(helper):
    return sorted(unit.name for unit in (helper.root / "units").iterdir())


def actions(helper):
    calls = [line.removeprefix("systemctl ") for line in helper.calls("systemctl")]
    return [call for call in calls if not call.startswith(("is-active", "reset-failed"))]


def test_stopped_services_start_in_order_and_a_second_run_does_nothing(helper, service, etc):
    services = service("dns", "1", {"hosts": "a"}), service("web", "1")
    apply(*services)
    assert files(etc) == {"dns.conf": "1", "hosts": "a", "web.conf": "1"}
    assert actions(helper) == ["enable dns", "restart dns", "enable web", "restart web"]
    apply(*services)
    assert actions(helper) == []


def test_a_running_service_keeps_its_place_in_the_order(helper, service):
    (helper.root / "units/cache").touch()
    apply(service("dns", "1"), service("cache", "1"), service("web", "1"))
    changes = [action for action in actions(helper) if "restart" in action]
    assert changes == ["restart dns", "reload-or-restart cache", "restart web"]


def test_the_service_that_fails_to_start_is_named(helper, service, etc):
    with pytest.raises(Failure, match=r"^web does not run.*\s+the last words of web"):
        apply(service("dns", "1"), service("web", "refuses web"), service("balancer", "1"))
    assert (files(etc), running(helper)) == ({}, [])


@pytest.mark.parametrize(
    ("main", "hosts", "action"), [("1", "b", "reload-or-restart dns"), ("2", "a", "restart dns")]
)
def test_a_restart_is_only_for_a_file_that_needs_one(helper, service, main, hosts, action):
    apply(service("dns", "1", {"hosts": "a"}, needs_restart=True), service("web", "1"))
    helper.calls()
    apply(service("dns", main, {"hosts": hosts}, needs_restart=True), service("web", "1"))
    assert actions(helper) == [action]


def test_systemd_reads_a_new_unit_file_before_the_start(helper, service):
    apply(service("dns", "1", {"systemd/system/dns.service.d/ours.conf": "x"}))
    assert actions(helper) == ["daemon-reload", "enable dns", "restart dns"]


def test_a_file_that_fails_its_checker_changes_nothing_and_is_quoted(helper, service, etc):
    apply(service("dns", "1", {"hosts": "a"}), service("web", "1"))
    before = files(etc)
    helper.calls()
    with pytest.raises(Failure, match=r"nonsense\s+is no directive"):
        apply(service("dns", "2", {"hosts": "b", "new": "c"}), service("web", "nonsense"))
    assert files(etc) == before
    assert actions(helper) == []


def test_a_daemon_that_does_not_start_rolls_every_service_back(helper, service, etc):
    first = service("dns", "1", {"old": "a"}), service("web", "1")
    apply(*first)
    before = files(etc)
    helper.calls()
    with pytest.raises(Failure, match=r"web does not run.*\s+the last words of web"):
        apply(service("dns", "2", {"new": "b"}), service("nfs", "1"), service("web", "refuses web"))
    assert files(etc) == before
    assert running(helper) == ["dns", "web"]
    assert actions(helper).count("reload-or-restart dns") == 2
    apply(*first)
    assert actions(helper) == []


def test_a_daemon_must_also_listen(helper, service, etc, monkeypatch):
    monkeypatch.setattr(transaction, "_PROBE_SECONDS", 0.1)
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        web = service("web", "1", listens=[port.getsockname()[1]])
        with pytest.raises(Failure, match="web does not run"):
            apply(web)
        assert (files(etc), running(helper)) == ({}, [])
        port.listen()
        apply(web)
    assert running(helper) == ["web"]


def test_a_full_disk_changes_nothing(service, etc, monkeypatch):
    apply(service("dns", "1"), service("web", "1"))
    write = transaction.write

    def fills_up(path, *rest):
        if "web" in path.name:
            raise OSError(28, "No space left on device")
        write(path, *rest)

    monkeypatch.setattr(transaction, "write", fills_up)
    with pytest.raises(OSError, match="No space"):
        apply(service("dns", "2"), service("web", "2"))
    assert files(etc) == {"dns.conf": "1", "web.conf": "1"}


def test_a_file_that_was_swapped_in_but_never_loaded_is_loaded(helper, service, etc):
    apply(service("dns", "1"))
    (etc / "dns.conf").write_text("2")
    helper.calls()
    apply(service("dns", "2"))
    assert actions(helper) == ["reload-or-restart dns"]


def test_what_leaves_the_plan_is_given_back_as_it_was_found(helper, service, etc):
    (etc / "time.conf").write_text("the machine's own")
    (helper.root / "units/time").touch()
    apply(service("time", "1"), service("dns", "1", {"hosts": "a"}))
    apply(service("time", "2"), service("dns", "1"))
    assert "hosts" not in files(etc)
    helper.calls()
    apply()
    assert files(etc) == {"time.conf": "the machine's own"}
    assert actions(helper) == ["disable --now dns", "try-restart time"]


def test_a_service_of_the_machines_is_never_started(helper, service):
    apply(service("firewall", "1", is_the_machines=True))
    assert actions(helper) == []
    assert transaction.drift() == {"edited": [], "stopped": []}


def test_drift_is_found_and_repaired(helper, service, etc):
    apply(service("dns", "1", {"hosts": "a", "leases": "b"}), service("web", "1"))
    before = files(etc)
    (etc / "dns.conf").write_text("by hand")
    (etc / "hosts").unlink()
    (etc / "leases").chmod(0o666)
    (helper.root / "units/web").unlink()
    edited = [str(etc / name) for name in ("dns.conf", "hosts", "leases")]
    assert repair(None) == {"edited": edited, "stopped": ["web"]}
    assert (files(etc), running(helper)) == (before, ["dns", "web"])
    assert transaction.drift() == {"edited": [], "stopped": []}


def test_the_ledger_of_0_1_0_opens_whole_and_goes_on(helper, etc):
    """That release wrote it, for a machine that had its own web.conf and ran `web` already."""
    text = Path(__file__).with_name("daemons-0.1.0.json").read_text()
    text = text.replace("ROOT", str(helper.root)).replace("GROUP", GROUP)
    ledger = paths.HOME / "daemons.json"
    ledger.write_text(text)
    assert asdict(transaction.Ledger.load("daemons")) == {"format": 1, **json.loads(text)}

    for name in ("dns", "web"):
        (etc / f"{name}.conf").write_text("ours")
        (helper.root / "units" / name).touch()
    original = paths.HOME / "originals" / etc.relative_to("/") / "web.conf"
    original.parent.mkdir(parents=True)
    original.write_text("theirs")
    apply()
    assert (files(etc), sorted(running(helper))) == ({"web.conf": "theirs"}, ["web"])
    assert json.loads(ledger.read_text())["format"] == 1


def test_a_newer_ledger_is_refused_and_nothing_changes(service, etc):
    ledger, text = paths.HOME / "daemons.json", json.dumps({"format": transaction.FORMAT + 1})
    ledger.write_text(text)
    with pytest.raises(Failure, match="A newer okd-infra"):
        apply(service("web", "ours"))
    assert (files(etc), ledger.read_text()) == ({}, text)
