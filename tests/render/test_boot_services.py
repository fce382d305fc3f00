"""What a booting machine gets from the real dnsmasq, nginx and chrony with our files."""

import socket

import dns.message
import dns.query
import dns.rcode
import pytest

from okd_infra.onhelper import paths
from tests.testbed.waiting import wait_until

from . import dhcp
from .stacks import on_the_bed

pytestmark = pytest.mark.lab

CHANGES = {
    "network.mtu": 1400,
    "workers.spelled.nodes": [{"name": "capitals", "mac": "BC-24-11-AA-BB-CC"}],
}
PLAN, CREDENTIALS = on_the_bed(CHANGES)
ADDRESS = str(PLAN.helpers[0].ip)
NODE = PLAN.machine("capitals")


@pytest.fixture(autouse=True)
def services(helper):
    helper.apply(PLAN, CREDENTIALS, "dnsmasq", "nginx", "resolver")


@pytest.fixture
def resolve(unplanned_host):
    def resolve(name, kind="A"):
        """The answers, or the name of the error."""
        with unplanned_host.entered():
            reply = dns.query.udp(dns.message.make_query(name, kind), ADDRESS, timeout=10)
        if reply.rcode():
            return dns.rcode.to_text(reply.rcode())
        return {str(record).rstrip(".") for records in reply.answer for record in records}

    return resolve


def test_a_node_has_one_name_everywhere(resolve, unplanned_host):
    for node in PLAN.nodes:
        assert resolve(node.fqdn) == {str(node.ip)}
        assert dhcp.lease(unplanned_host, node.mac).options[dhcp.HOSTNAME] == node.name.encode()
        assert resolve(node.ip.reverse_pointer, "PTR") == {node.fqdn}
    assert resolve(PLAN.helpers[0].ip.reverse_pointer, "PTR") == {PLAN.helpers[0].fqdn}


def test_upstream_has_no_say_inside_the_zone(bed, resolve):
    bed.network.dns.add_records({"*.lab.example": "203.0.113.99"})
    try:
        assert resolve("elsewhere.lab.example") == {"203.0.113.99"}
        for name in ("validateNoWildcardDNS", "quay.io", "below.api", "below.capitals"):
            assert resolve(f"{name}.{PLAN.zone}") == "NXDOMAIN"
        for name in ("api", "api-int", "console.apps", "deep.down.apps"):
            assert resolve(f"{name}.{PLAN.zone}") == {ADDRESS}
            assert resolve(f"{name}.{PLAN.zone}", "AAAA") == set()
    finally:
        bed.network.dns.remove("*.lab.example")


def test_the_helper_resolves_the_zone_through_its_stub(helper):
    assert "systemd-resolve" in helper.run("ss", "-lunp", "src", "127.0.0.53:53").stdout
    assert ADDRESS in helper.run("getent", "hosts", f"api.{PLAN.zone}").stdout


def test_a_new_worker_needs_no_restart(helper, resolve, unplanned_host):
    process = ("systemctl", "show", "--property=MainPID", "dnsmasq")
    before = helper.run(*process).stdout
    plan, credentials = on_the_bed(CHANGES | {"workers.more.count": 1})
    helper.apply(plan, credentials, "dnsmasq")
    worker = plan.machine("more-1")
    wait_until(lambda: resolve(worker.fqdn) == {str(worker.ip)}, "the new record")
    assert dhcp.lease(unplanned_host, worker.mac).address == worker.ip
    assert helper.run(*process).stdout == before


def test_a_removed_node_leaves_dns_although_its_lease_never_ends(helper, resolve, unplanned_host):
    dhcp.lease(unplanned_host, NODE.mac)
    helper.apply(*on_the_bed({"network.mtu": 1400}), "dnsmasq")
    wait_until(lambda: resolve(NODE.fqdn) == "NXDOMAIN", "the name to go", timeout=5)
    assert resolve(NODE.ip.reverse_pointer, "PTR") != {NODE.fqdn}


def test_without_a_balancer_every_node_is_an_answer(helper, resolve):
    plan, credentials = on_the_bed({"loadBalancer.mode": "dns"})
    helper.apply(plan, credentials, "dnsmasq")
    assert resolve(f"api.{plan.zone}") == {str(node.ip) for node in plan.api_servers}
    assert resolve(f"any.apps.{plan.zone}") == {str(node.ip) for node in plan.control_plane}
    for node in plan.nodes:
        assert resolve(node.ip.reverse_pointer, "PTR") == {node.fqdn}


def test_a_lease_has_the_plans_settings_and_never_ends(unplanned_host):
    lease = dhcp.lease(unplanned_host, "bc:24:11:aa:bb:cc")
    assert lease.address == NODE.ip
    assert lease.options[dhcp.LEASE_TIME] == b"\xff" * 4
    assert lease.options[dhcp.MTU] == (1400).to_bytes(2)
    assert lease.options[dhcp.ROUTER] == PLAN.gateway.packed
    assert lease.options[dhcp.DNS] == lease.options[dhcp.NTP] == PLAN.helpers[0].ip.packed


def test_an_unknown_mac_gets_no_lease(unplanned_host):
    with pytest.raises(TimeoutError):
        dhcp.lease(unplanned_host, "02:00:00:00:00:99", timeout=1)


@pytest.mark.parametrize(
    ("architecture", "ipxe_features", "starts_with"),
    [
        pytest.param(0, (), b"\xea", id="BIOS"),
        pytest.param(7, (), b"MZ", id="UEFI"),
        pytest.param(9, (), b"MZ", id="UEFI, by its other number"),
        pytest.param(0, (dhcp.HTTP,), b"\xea", id="an iPXE that cannot load Linux"),
        pytest.param(0, (dhcp.HTTP, dhcp.BZIMAGE), b"#!ipxe", id="iPXE on BIOS"),
        pytest.param(7, (dhcp.HTTP, dhcp.EFI), b"#!ipxe", id="iPXE on UEFI"),
    ],
)
def test_the_loader_follows_the_firmware(node, architecture, ipxe_features, starts_with):
    lease = dhcp.lease(node, NODE.mac, architecture=architecture, ipxe_features=ipxe_features)
    url = lease.file if "://" in lease.file else f"tftp://{lease.server}/{lease.file}"
    assert fetch(node, url).stdout.startswith(starts_with)


def test_only_planned_machines_get_ignition_files(helper, node, unplanned_host):
    helper.write(paths.WEB / "ignition/master.ign", "keys")
    url = f"{PLAN.boot_url}/ignition/master.ign"
    assert fetch(node, url).stdout == b"keys"
    assert b"403" in fetch(unplanned_host, url).stderr


def test_time_is_served_with_no_source_in_reach(helper, node):
    helper.apply(PLAN, CREDENTIALS, "chrony")
    with node.entered(), socket.socket(type=socket.SOCK_DGRAM) as client:
        client.settimeout(10)
        client.sendto(b"\x23" + bytes(47), (ADDRESS, 123))
        flags, stratum = client.recv(48)[:2]
    assert (flags >> 6, stratum) == (0, 10)  # 0: in step


@pytest.fixture(scope="module")
def node(bed):
    node = bed.host(NODE.ip)
    yield node
    node.close()


def fetch(client, url):
    return client.run("curl", "-fsS", "-m20", "--noproxy", "*", url, text=False, check=False)
