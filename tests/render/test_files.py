"""Rules that hold across the rendered files, with no daemon running."""

import dataclasses
import re
from xml.etree import ElementTree

import pytest

from okd_infra.distros import DISTROS
from okd_infra.plan import History
from okd_infra.render import boot, installer, load_balancer
from okd_infra.render import helper as render_helper

from .stacks import plan_of, with_credentials

MASTERS = ["control-plane-1", "control-plane-2", "control-plane-3"]


def parts_of(example, changes=None):
    plan, credentials = with_credentials(example, changes)
    parts = render_helper.parts(plan, plan.helpers[0], credentials)
    return {part.service.name: part for part in parts}


@pytest.mark.parametrize(
    ("workers", "routers"),
    [
        ({}, MASTERS),
        ({"a": {"count": 1}}, [*MASTERS, "a-1"]),
        ({"a": {"count": 2}}, ["a-1", "a-2"]),
        ({"a": {"count": 2}, "b": {"count": 2, "infra": True}}, ["b-1", "b-2"]),
    ],
)
def test_ingress_covers_every_node_that_can_host_a_router(workers, routers):
    sections = load_balancer.for_external_load_balancer(
        plan_of("minimal", {"workers": workers})
    ).split("\n\n")
    ingress = [text for text in sections if re.search(r"(?m)^(listen|backend) ingress", text)]
    assert [re.findall(r"(?m)^ +server ([\w-]+) ", text) for text in ingress] == [routers] * 3


def test_streams_may_be_silent_for_hours():
    defaults = (
        load_balancer.for_external_load_balancer(plan_of("minimal"))
        .partition("\ndefaults")[2]
        .split("\n\n")[0]
    )
    assert re.findall(r"timeout (?:client|server) (\S+)", defaults) == ["24h", "24h"]


def test_a_node_boots_with_its_own_name_resolvers_and_mtu():
    plan = plan_of("own-dns")
    arguments = boot.kernel_arguments(plan, plan.machine("compute-2")).split()
    assert "ip=192.168.40.62::192.168.40.1:255.255.255.0:compute-2::none:9000" in arguments
    assert "nameserver=192.168.40.10" in arguments


@pytest.mark.parametrize("name", ["1e3", "0o7", "y", "no", "null", "007"])
def test_a_name_that_looks_like_a_number_or_a_flag_is_quoted(name):
    plan, credentials = with_credentials("minimal", {"cluster.name": name})
    text = installer.files(plan, credentials)[0].content
    assert re.search(rf"""name: ['"]{name}['"]""", text)


@pytest.mark.parametrize("os", DISTROS)
def test_every_distribution_can_do_every_job(os):
    parts = parts_of("compact-ha", {"helper.os": os, "finish.nfs": True})
    daemons = [part for part in parts.values() if not part.service.unit.startswith("okd-infra-")]
    daemons = [part for part in daemons if part.service.unit]  # not those that are only files
    assert all(part.packages or part.service.is_the_machines for part in daemons)


def test_the_firewall_opens_what_the_daemons_need():
    parts = parts_of("compact-ha", {"helper.os": "rocky", "finish.nfs": True})
    policy = ElementTree.fromstring(parts["firewall"].files[0].content)
    ports = {f"{port.get('port')}/{port.get('protocol')}" for port in policy.iter("port")}
    assert ports == {
        *(f"{port}/udp" for port in (53, 67, 69, 123)),
        *(f"{port}/tcp" for port in (53, 80, 443, 2049, 6443, 8080, 9000, 22623)),
    }
    assert policy.find("protocol").get("value") == "vrrp"


def test_an_existing_machines_firewall_is_not_turned_on():
    firewall = parts_of("single-node", {"helper.existing": True})["firewall"]
    assert firewall.service.is_the_machines
    assert not firewall.packages


def test_ingress_keeps_the_nodes_that_ran_routers_before_an_infra_pool():
    plan = plan_of("minimal", {"workers.a": {"count": 2, "infra": True}})
    plan = dataclasses.replace(plan, history=History(routers=("control-plane-1",)))
    assert (
        f"server control-plane-1 {plan.control_plane[0].ip}:443"
        in load_balancer.for_external_load_balancer(plan)
    )
