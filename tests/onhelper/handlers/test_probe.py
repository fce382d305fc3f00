"""The probe's ARP and ping, between two network namespaces."""

from contextlib import closing

import pytest

from okd_infra.onhelper.handlers.probe import probe
from okd_infra.onhelper.host.downloads import DIRECT
from tests.testbed import netns, tools

pytestmark = pytest.mark.lab
OWN, USED, FREE, MAC = "192.168.7.10", "192.168.7.20", "192.168.7.30", "02:00:00:00:00:20"


@pytest.fixture
def lan(helper):
    """The helper's namespace, and its neighbour's."""
    tools.require("ip", "ping", root=True)
    names = (f"{netns.unique_prefix()}{name}" for name in ("a", "b"))
    with (
        closing(netns.Namespace(next(names))) as own,
        closing(netns.Namespace(next(names))) as peer,
    ):
        other_end = "peer", "name", "eth0", "address", MAC, "netns", peer.name
        own.ip("link", "add", "eth0", "type", "veth", *other_end)
        for namespace, address in ((own, OWN), (peer, USED)):
            namespace.ip("address", "add", f"{address}/24", "dev", "eth0")
            namespace.ip("link", "set", "eth0", "up")
        yield own, peer


def measure(namespace):
    request = {"own_address": OWN, "arp": [OWN, USED, FREE], "ping": [USED, FREE], "mtu": 1500}
    unasked = {"asks_dhcp": False, "times_disk": False, "dns": [], "registries": [], "web": DIRECT}
    with namespace.entered():
        return probe(request | unasked)


def test_only_a_machine_that_answers_now_owns_an_address(lan):
    own, _ = lan
    own.ip("neighbour", "add", FREE, "lladdr", "02:00:00:00:00:30", "dev", "eth0", "nud", "stale")
    seen = measure(own)
    assert seen["owners"] == {USED: MAC}
    assert seen["pings"][USED] == {"small": True, "full": True}
    assert seen["pings"][FREE] == {"small": False, "full": False}


def test_a_machine_that_ignores_pings_is_found_too(lan):
    own, peer = lan
    peer.ip("route", "replace", "blackhole", OWN, "table", "100")
    peer.ip("rule", "add", "ipproto", "icmp", "table", "100")
    seen = measure(own)
    assert seen["owners"] == {USED: MAC}
    assert not seen["pings"][USED]["small"]


def test_a_smaller_mtu_on_the_way_shows(lan):
    own, peer = lan
    peer.ip("link", "set", "eth0", "mtu", "1400")
    assert measure(own)["pings"][USED] == {"small": True, "full": False}


def test_addresses_are_checked_without_a_ping_program(lan, helper):
    helper.program("ping", "exit 127")
    seen = measure(lan[0])
    assert (seen["owners"], seen["pings"]) == ({USED: MAC}, {})
