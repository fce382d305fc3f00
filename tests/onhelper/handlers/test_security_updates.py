"""Security updates on the EL family and Fedora, which the rehearsal lab cannot boot."""

import fcntl
import json
import signal
from dataclasses import replace

import pytest

from okd_infra.distros import DISTROS
from okd_infra.onhelper import paths
from okd_infra.onhelper.handlers import security_updates as handler
from okd_infra.onhelper.host import notes, security_updates
from okd_infra.onhelper.host.system import Failure
from okd_infra.render import everything
from okd_infra.render.credentials import Credentials
from okd_infra.render.security_updates import parts
from tests.stacks import plan_of

EXISTING = "helper.existing: true, helper.ip: 192.168.7.5"


def rendered(changes):
    plan = plan_of(changes)
    credentials = replace(Credentials.placeholders(plan), proxy=plan.settings.cluster.proxy)
    found = parts(plan, plan.helpers[0], credentials, DISTROS[plan.settings.helper.os])
    return {part.service.name: part for part in found}


@pytest.fixture
def update(helper, monkeypatch):
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    helper.program("dnf", 'echo "$SYSTEMD_OFFLINE $https_proxy" > environment')

    def update(changes="helper.os: rocky"):
        handler.update(json.loads(rendered(changes)["security-updates"].files[0].content))

    return update


@pytest.mark.parametrize("name", ["almalinux", "rocky", "fedora"])
def test_dnf_installs_security_updates_and_its_scripts_can_restart_nothing(update, helper, name):
    proxy = "http://me:hunter2@proxy.lab.test:3128"
    update(f"helper.os: {name}, cluster.proxy.https: '{proxy}'")
    assert helper.calls("dnf") == [
        "dnf --assumeyes --setopt=install_weak_deps=False --refresh upgrade --security"
    ]
    assert (helper.root / "environment").read_text() == f"1 {proxy}\n"
    assert security_updates.reboot_reason() is None


def test_a_failure_is_kept_for_status_without_a_login_until_a_run_succeeds(update, helper):
    helper.program("dnf", "echo no answer from http://me:hunter2@proxy.lab.test >&2; exit 1")
    with pytest.raises(Failure, match=r"no answer from http://proxy\.lab\.test"):
        update()
    assert "no answer from http://proxy.lab.test" in notes.read("helper.securityUpdates")
    helper.program("dnf")
    update()
    assert notes.read("helper.securityUpdates") is None


def test_a_new_kernel_asks_for_a_reboot(update, helper):
    helper.program("dnf", "mkdir boot; touch boot/vmlinuz-2")
    update()
    assert security_updates.reboot_reason() == "a new kernel is installed"


def test_it_leaves_a_running_command_alone(update, helper):
    with paths.OPERATION_LOCK.open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with pytest.raises(Failure, match="command is running"):
            update()
    assert (helper.calls(), notes.read("helper.securityUpdates")) == ([], None)


@pytest.mark.parametrize(
    ("changes", "services"),
    [
        (None, {"apt", "security-updates"}),
        ("helper.securityUpdates: false", {"apt"}),
        (EXISTING, set()),
        (f"{EXISTING}, helper.securityUpdates: true", {"apt", "security-updates"}),
    ],
)
def test_an_existing_machine_is_updated_only_on_request(changes, services):
    assert rendered(changes).keys() == services


def test_render_writes_a_placeholder_for_the_proxys_login():
    files = everything(plan_of("cluster.proxy.https: 'http://me:hunter2@proxy.lab.test:3128'"))
    assert "//SECRET@proxy" in files["helper/etc/okd-infra/security-updates.json"].content
    assert "hunter2" not in str(files)
