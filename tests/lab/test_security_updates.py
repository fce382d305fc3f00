"""Real packages are upgraded on a Debian helper under traffic. Each test follows the one before."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import dns.exception
import pytest

from okd_infra.onhelper import paths, protocol
from okd_infra.remote.archive import delivery_script
from okd_infra.render import requests
from tests.bench.planned_work import traffic
from tests.lab.support import dial, is_served, resolve
from tests.render.bed import Bed
from tests.render.nodes import Node
from tests.render.stacks import stack_file, with_credentials
from tests.testbed.site import security_archive
from tests.testbed.site.internet import Internet
from tests.testbed.tools import IMAGES
from tests.testbed.waiting import wait_until

pytestmark = [pytest.mark.lab, pytest.mark.soak]
MIRROR = "http://packages.lab.example/debian"
PLAN, CREDENTIALS = with_credentials("compact-ha", {"helper.packageMirror": MIRROR})
MACHINE, ADDRESS = PLAN.helpers[0], str(PLAN.shared_address)
UPDATED = "haproxy", "dnsmasq", "dnsmasq-base", "nginx", "keepalived"
UNIT, NOTE = "okd-infra-security-updates", f"{paths.NOTES}/helper.securityUpdates.json"
# With more traffic, this process is too busy to answer as the nodes, and so loses requests itself.
QUERIES_PER_SECOND = 50


def call(helper, rpc, request=None):
    done = helper.run("python3", paths.PROGRAM, rpc.name, stdin=json.dumps(request))
    return json.loads(done.stdout)


@pytest.fixture(scope="module")
def bed(tmp_path_factory):
    with Bed(stack_file("compact-ha"), tmp_path_factory.mktemp("bed")) as bed:
        bed.packages = bed.own(Internet(bed.network, "198.51.100.11"))
        bed.packages.publish(MIRROR, IMAGES / "mirror")
        bed.packages.publish("http://deb.debian.org/debian-security", status=404)
        bed.client = bed.host(bed.network.subnet[99])
        for machine in PLAN.control_plane:
            Node(bed, machine)
        yield bed


@pytest.fixture(scope="module")
def helper(bed):
    helper = bed.helper(MACHINE)
    helper.run("rm", "/usr/sbin/policy-rc.d")
    helper.run("python3", "-", stdin=delivery_script())
    call(helper, protocol.SETUP, requests.setup(PLAN, MACHINE, CREDENTIALS))
    call(helper, protocol.FILES, requests.files(PLAN, MACHINE, CREDENTIALS))
    wait_until(lambda: helper.holds(ADDRESS) and helper.servers_up("api"), "the shared address")
    return helper


@contextmanager
def lookups(client):
    """Yields the answers to come. Each query is sent once, so one that is dropped counts."""
    answers, is_over = [], threading.Event()

    def is_answered():
        try:
            return resolve(client, ADDRESS, f"api.{PLAN.zone}", timeout=3) == [ADDRESS]
        except (OSError, dns.exception.Timeout):
            return False

    def ask():
        while not is_over.wait(1 / QUERIES_PER_SECOND):
            answers.append(pool.submit(is_answered))

    with ThreadPoolExecutor(3 * QUERIES_PER_SECOND) as pool:
        (thread := threading.Thread(target=ask)).start()
        try:
            yield answers
        finally:
            is_over.set()
            thread.join()


def lost(answers):
    return [answer.result() for answer in answers].count(False)


def running_program(helper, unit):
    pid = helper.run("systemctl", "show", "--value", "-pMainPID", unit).stdout.strip()
    return helper.run("readlink", f"/proc/{pid}/exe").stdout.strip()


def test_the_restart_that_the_package_would_do_loses_queries(bed, helper):
    with lookups(bed.client) as answers:
        for _ in range(5):
            helper.systemctl("restart", "dnsmasq")
    print(f"five plain restarts: {lost(answers)} queries lost")
    assert lost(answers)


def test_a_mirror_with_no_security_archive_is_a_failure_that_names_the_setting(helper):
    assert helper.run("systemctl", "start", UNIT, check=False).returncode
    note = helper.run("cat", NOTE).stdout
    assert f"{MIRROR}-security" in note
    assert "helper.packageMirror" in note
    helper.systemctl("stop", UNIT)


def test_the_daemons_are_upgraded_with_no_request_lost_beside_an_install_of_ours(bed, helper):
    key = security_archive.build(archive := bed.folder("archive"), UPDATED)
    bed.packages.publish(f"{MIRROR}-security", archive)
    helper.write("/etc/apt/trusted.gpg.d/security.asc", key)
    with_htop = {**requests.setup(PLAN, MACHINE, CREDENTIALS), "packages": ["htop"]}

    def is_upgrading():
        return not helper.run("pgrep", "-f", "bin/unattended-upgrade ", check=False).returncode

    with closing(dial(bed.client, ADDRESS, 6443)) as watch:
        with traffic([bed.client], ADDRESS, [6443]) as asked, lookups(bed.client) as answers:
            with ThreadPoolExecutor() as pool:
                update = pool.submit(helper.run, "systemctl", "start", UNIT, check=False)
                wait_until(lambda: update.done() or is_upgrading(), "the upgrade", interval=0.2)
                call(helper, protocol.SETUP, with_htop)
            log = helper.run("journalctl", "--unit", UNIT, "--output=cat").stdout
            assert update.result().returncode == 0, log
        assert is_served(watch)
    counts = {name: (lost(each), len(each)) for name, each in (asked | {53: answers}).items()}
    print(f"lost and sent, by port: {counts}")
    assert [count for count, _ in counts.values()] == [0, 0], helper.run(
        "journalctl", "--since=-1min"
    ).stdout[-6000:]

    versions = helper.run("dpkg-query", "--show", *UPDATED).stdout.splitlines()
    assert [line for line in versions if not line.endswith(security_archive.SUFFIX)] == []
    helper.run("htop", "--version")
    for unit in ("haproxy", "dnsmasq", "nginx"):
        assert running_program(helper, unit) == f"/usr/sbin/{unit}"
    assert call(helper, protocol.DRIFT) == {"edited": [], "stopped": []}
    assert helper.run("cat", NOTE).stdout == "null"
    assert helper.run("test", "-e", "/usr/sbin/policy-rc.d", check=False).returncode
    assert "Unattended-Upgrade" not in helper.run("apt-config", "dump", "APT::Periodic").stdout


def test_keepalived_waits_while_it_holds_the_shared_address(helper):
    assert helper.holds(ADDRESS)
    assert running_program(helper, "keepalived").endswith("(deleted)")
    assert "keepalived" in helper.run("cat", paths.JOBS / "reboot-due").stdout


def test_the_commands_of_rpms_scripts_restart_nothing_in_our_environment(helper):
    """As systemd's systemd-update-helper runs them for %systemd_postun_with_restart."""
    show = "systemctl", "show", "-pMainPID", "-pMarkers", "dnsmasq"
    before, offline = helper.run(*show).stdout, ("env", "SYSTEMD_OFFLINE=1", "systemctl")
    helper.run(*offline, "set-property", "dnsmasq", "Markers=+needs-restart")
    helper.run(*offline, "reload-or-restart", "--marked")
    assert helper.run(*show).stdout == before
