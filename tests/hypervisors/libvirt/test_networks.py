"""The NAT network and its DNS, under a real libvirtd."""

from contextlib import closing

import pytest

from okd_infra.errors import UserError
from okd_infra.hypervisors.libvirt import networks
from okd_infra.hypervisors.libvirt.virsh import Virsh
from tests.hypervisors.libvirt import bench
from tests.lab.support import resolve
from tests.testbed import netns
from tests.testbed.kvm.host import KvmHost
from tests.testbed.site.dns import DnsServer
from tests.testbed.tools import require

GATEWAY, INTRANET = "192.168.7.1", ("wiki.corp.example", "192.0.2.80")
WANTED = {"name": "okd-lab", "bridge": "okd-123456", "gateway": GATEWAY, "prefix": 24, "mtu": 1500}
AS_0_2_0_MADE_IT = """<network><name>{name}</name><forward mode="nat"/><dns enable="no"/>
<bridge name="{bridge}" stp="off" delay="0"/><ip address="{gateway}" prefix="24"/></network>"""


@pytest.fixture
def host(tmp_path):
    require("ip", "dnsmasq", root=True)
    with closing(netns.Namespace(f"{netns.unique_prefix()}kvm")) as namespace:
        namespace.override_etc("resolv.conf", "nameserver 127.0.0.53\n")
        with closing(KvmHost(namespace, tmp_path)) as made:
            yield made


@pytest.fixture
def virsh(host):
    return Virsh(host.uri)


@pytest.fixture
def guest():
    with closing(netns.Namespace(f"{netns.unique_prefix()}guest")) as namespace:
        yield namespace


def resolver(host, directory, *options):
    """The host's own. Like a VPN's or a company's, it knows a name that no public one does."""
    server = DnsServer(host.namespace, directory / "dns", options=options)
    server.add_host(*INTRANET)
    return closing(server)


def stub_resolver(host, directory):
    return resolver(host, directory, "bind-interfaces", "listen-address=127.0.0.53")


def plug_in(guest, host, wanted=WANTED):
    guest.plug_into(host.namespace, wanted["bridge"])
    guest.ip("address", "add", "192.168.7.10/24", "dev", "eth0")
    guest.ip("link", "set", "eth0", "up")


def start_as_0_2_0_did(host, wanted=WANTED):
    host.virsh("net-define", "/dev/stdin", stdin=AS_0_2_0_MADE_IT.format(**wanted))
    host.virsh("net-start", wanted["name"])


def test_the_hosts_resolver_answers_on_the_gateway_and_no_dhcp_does(host, virsh, guest, tmp_path):
    networks.bring_up(virsh, WANTED)
    networks.ensure_dns(virsh, WANTED)
    plug_in(guest, host)
    with stub_resolver(host, tmp_path):
        assert resolve(guest, GATEWAY, INTRANET[0]) == [INTRANET[1]]
    assert ":67 " not in host.namespace.run("ss", "-Hlun").stdout
    assert host.leftovers() == [WANTED["name"]]


def test_a_network_of_0_2_0_gets_dns_while_its_guests_stay_plugged_in(host, virsh, guest, tmp_path):
    access = bench.access(host, "libvirt.bridge: ")
    wanted = WANTED | {"name": access.plan.tag}
    start_as_0_2_0_did(host, wanted)
    plug_in(guest, host)
    for _ in range(2):
        networks.ensure_dns(virsh, wanted)
    with stub_resolver(host, tmp_path):
        assert resolve(guest, GATEWAY, INTRANET[0]) == [INTRANET[1]]
    found = access.hypervisor.check(before_install=True)
    assert [finding.level for finding in found if finding.check == "bridge"] == ["ok"]
    networks.delete(virsh, wanted["name"])
    assert host.leftovers() == []


def test_a_dns_server_on_every_address_of_the_host_is_left_to_answer(host, virsh, guest, tmp_path):
    with resolver(host, tmp_path):
        networks.bring_up(virsh, WANTED)
        networks.ensure_dns(virsh, WANTED)
        plug_in(guest, host)
        assert resolve(guest, GATEWAY, INTRANET[0]) == [INTRANET[1]]


def test_a_running_lab_is_not_handed_to_such_a_server_unasked(host, virsh, tmp_path):
    start_as_0_2_0_did(host)
    with resolver(host, tmp_path), pytest.raises(UserError, match=r"set dns\.forwarders"):
        networks.ensure_dns(virsh, WANTED)
    assert host.leftovers() == [WANTED["name"]]


@pytest.mark.parametrize(
    ("fault", "fix"),
    [
        ("ip link add lan up type bridge; ip address add 192.168.7.9/24 dev lan", "network.cidr"),
        ("mount --bind /bin/false /usr/sbin/dnsmasq", "dnsmasq-base"),
        ("ip link add okd-123456 type veth", "journalctl"),
    ],
)
def test_a_network_that_cannot_start_gets_the_fix_for_its_cause(host, virsh, fault, fix):
    host.shell(fault)
    with pytest.raises(UserError) as refusal:
        networks.bring_up(virsh, WANTED)
    assert fix in str(refusal.value).splitlines()[-1]
    assert host.leftovers() == []
