"""What doctor says of a router's DHCP before there is a helper. The router runs a real dnsmasq."""

from contextlib import closing

import pytest

from okd_infra.preflight import dhcp_check
from tests.stacks import plan_of, settings
from tests.testbed.site.network import Network
from tests.testbed.stack_file import StackFile
from tests.testbed.tools import require

SINGLE = "cluster.installer: agent, controlPlane.count: 1"


def findings(directory, changes, *, router_dhcp=True, address="192.168.7.200"):
    require("ip", "dnsmasq", root=True)
    with (
        closing(Network(StackFile(settings()), directory, router_dhcp=router_dhcp)) as network,
        network.host("workstation", address).entered(),
    ):
        return dhcp_check.before_helper(plan_of(changes))


def test_a_router_that_answers_is_an_error_and_keeps_all_its_leases(tmp_path):
    [found] = findings(tmp_path, SINGLE)
    assert (found.level, found.message.split()[0]) == ("error", "192.168.7.1")
    assert found.fix == "use network.addressing: static with cluster.boot: iso"
    assert (tmp_path / "router-dns/leases").read_text() == ""


@pytest.mark.parametrize("place", [{"router_dhcp": False}, {"address": "192.0.2.99"}])
def test_silence_proves_nothing_and_nor_does_another_network(tmp_path, place):
    [found] = findings(tmp_path, SINGLE, **place)
    assert (found.level, found.message.partition(":")[0]) == ("warning", "not checked yet")


@pytest.mark.parametrize(
    "changes",
    [
        "",
        f"{SINGLE}, network.addressing: static, cluster.boot: iso",
        f"{SINGLE}, preflight.skip: [dhcp]",
    ],
)
def test_nodes_that_need_no_lease_have_no_fault(tmp_path, changes):
    assert findings(tmp_path, changes) == []
