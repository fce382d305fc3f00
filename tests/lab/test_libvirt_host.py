"""What a lab behind libvirt's NAT and its host do for each other: DNS, and the way in."""

import re
import shutil

import pytest

from okd_infra.render import records
from tests.lab import released
from tests.lab.support import Rehearsal, api_answers, resolve
from tests.testbed.tools import SOAK, require
from tests.testbed.waiting import wait_until

pytestmark = [pytest.mark.lab, pytest.mark.soak]
HOST, QUAD9 = "192.168.40.200", "9.9.9.9"
# EL has NetworkManager and firewalld, and no systemd-resolved.
AS_ON_EL = """
apt-get install -qq --no-install-recommends /nas/debs/*.deb
systemctl disable --now systemd-resolved
rm /etc/resolv.conf
systemctl restart NetworkManager firewalld
"""


def test_a_lab_of_0_2_0_moves_to_the_hosts_resolver_with_no_vm_replaced(tmp_path):
    changes = {"preflight.skip": ["memory", "cpu"], "workers": None}
    with Rehearsal("libvirt", tmp_path, changes) as lab:
        lab.network.router.ip("address", "add", QUAD9, "dev", "lo")  # the router plays it
        with released.running("0.2.0", lab):
            lab.up()
        before = lab.kvm.uuids()
        lab.network.router.ip("address", "delete", f"{QUAD9}/32", "dev", "lo")
        lab.network.name("wiki.corp.example", "192.0.2.80")
        lab.up()
        assert lab.kvm.uuids() == before
        assert resolve(lab.kvm.namespace, lab.helper, "wiki.corp.example") == ["192.0.2.80"]
        assert QUAD9 not in lab.ssh(lab.helper, "resolvectl dns")
        lab.say("restart", "helper")
        assert lab.ssh(lab.helper, "resolvectl dns eth0").split()[3:] == [str(lab.plan.gateway)]
        assert "error" not in lab.say("doctor")
        lab.assert_converged()
        lab.assert_destroy_leaves_nothing()


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """The commands need systemd, so a Debian machine on an ordinary lab's network is the host."""
    with Rehearsal("minimal", tmp_path_factory.mktemp("lab")) as lab:
        lab.up()
        lab.start_unmanaged_machine(HOST)
        yield lab


def follow(lab, heading):
    commands = re.search(rf"{heading}.*:\n((?:  .*\n?)+)", records.from_behind_nat(lab.plan))[1]
    for command in commands.splitlines():
        lab.ssh(HOST, command.replace(f"{lab.plan.nat_bridge} ", "eth0 "))


def resolves_the_zone(lab):
    return lab.helper in lab.ssh(HOST, f"getent hosts any.apps.{lab.plan.zone}", check=False)


def test_the_helper_asks_no_other_server_for_the_clusters_names(lab):
    names = [f"{name}.{lab.plan.zone}" for name in ("api", "api-int", "console.apps")]
    lab.network.dns.log_queries()
    lab.ssh(lab.helper, f"sudo resolvectl flush-caches; resolvectl query {' '.join(names)}")
    lab.ssh(lab.helper, "resolvectl query elsewhere.example.", check=False)
    assert lab.network.dns.queries() == {"elsewhere.example"}


def test_a_host_with_systemd_resolved_resolves_the_zone(lab):
    assert not resolves_the_zone(lab)
    follow(lab, "with systemd-resolved")
    assert resolves_the_zone(lab)
    assert "no" in lab.ssh(HOST, "resolvectl default-route eth0")


def test_a_host_like_els_resolves_the_zone_and_lets_the_lan_in(lab):
    require(SOAK / ".stamp")
    shutil.copytree(SOAK / "debs", lab.network.nas / "debs")
    lab.ssh(HOST, "sudo DEBIAN_FRONTEND=noninteractive sh -e", stdin=AS_ON_EL)
    assert not resolves_the_zone(lab)
    follow(lab, "with NetworkManager")
    wait_until(lambda: resolves_the_zone(lab), "NetworkManager's dnsmasq", 30)

    client = lab.client("192.168.40.201")
    follow(lab, "on any host")
    assert not api_answers(client, HOST)
    follow(lab, "With firewalld")
    assert api_answers(client, HOST)
