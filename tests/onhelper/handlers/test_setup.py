"""Packages on the EL family, which the rehearsal lab cannot boot."""

import pytest

from okd_infra.onhelper.handlers import setup
from okd_infra.onhelper.host.system import Failure
from okd_infra.render import requests
from okd_infra.render.credentials import Credentials
from tests.stacks import plan_of


@pytest.fixture
def run(helper, monkeypatch):
    monkeypatch.setattr("okd_infra.onhelper.host.packages.time.sleep", lambda _: None)
    helper.program("rpm", "exit 1")
    helper.program("dnf", 'echo "$https_proxy" > proxy')
    for name in ("setsebool", "timedatectl", "cloud-init"):
        helper.program(name)

    def run(changes=""):
        plan = plan_of(f"helper.os: rocky, {changes}")
        setup.setup(requests.setup(plan, plan.helpers[0], Credentials.placeholders(plan)))

    return run


def test_dnf_installs_the_plans_packages_and_selinux_lets_haproxy_bind(run, helper):
    run("helper.packages: [htop], helper.timezone: Europe/Warsaw")
    calls = helper.calls()
    [dnf] = [call for call in calls if call.startswith("dnf")]
    assert dnf == (
        "dnf --assumeyes --setopt=install_weak_deps=False install chrony dnsmasq firewalld "
        "haproxy htop iputils ipxe-bootimgs-x86 nginx openssl policycoreutils "
        "python3-cryptography python3-pyyaml python3-urllib3 qemu-guest-agent"
    )
    later = calls[calls.index(dnf) :]
    assert "setsebool -P haproxy_connect_any on" in later
    assert "timedatectl set-timezone Europe/Warsaw" in later


def test_a_mirror_replaces_each_repositorys_own_sources(run, helper):
    run("helper.packageMirror: 'http://mirror.lab.test/rocky'")
    [dnf] = helper.calls("dnf")
    for name, folder in (("baseos", "BaseOS"), ("appstream", "AppStream")):
        assert {
            f"--repo={name}",
            f"--setopt={name}.baseurl=http://mirror.lab.test/rocky/$releasever/{folder}/$basearch/os",
            f"--setopt={name}.mirrorlist=",
            f"--setopt={name}.metalink=",
        } <= set(dnf.split())


def test_a_proxys_login_is_in_the_environment_and_on_no_command_line(run, helper):
    run("cluster.proxy.https: 'http://me:hunter2@proxy.lab.test:3128'")
    assert "me:hunter2@proxy.lab.test" in (helper.root / "proxy").read_text()
    assert "hunter2" not in "".join(helper.calls())


def test_nothing_is_fetched_when_all_is_there(run, helper):
    helper.program("rpm")
    run()
    assert helper.calls("dnf") == []


def test_a_lasting_failure_shows_dnfs_words_and_the_settings_to_check(run, helper):
    helper.program("dnf", "echo 'Unable to find a match: htpo' >&2; exit 1")
    with pytest.raises(Failure, match=r"(?s)match: htpo.*helper\.packages"):
        run()
    assert len(helper.calls("dnf")) == 3


def test_a_machine_that_already_runs_one_of_the_daemons_is_left_alone(run, helper):
    (helper.root / "units/nginx").touch()
    with pytest.raises(Failure, match="already runs nginx"):
        run("helper.existing: true, helper.ip: 192.168.7.5")
    assert helper.calls("dnf") == []


def test_a_larger_disk_grows_the_file_system(run, helper):
    run()
    run()
    assert helper.calls("cloud-init") == []
    run("helper.disk: 80GiB")
    assert [call.split()[3] for call in helper.calls("cloud-init")] == ["growpart", "resizefs"]
