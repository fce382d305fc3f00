"""The way from the workstation to the lab, in a network namespace."""

import socket
from contextlib import closing

import pytest

from okd_infra.preflight.route_check import check_route
from okd_infra.remote.access import Access
from tests.stacks import plan_of
from tests.testbed import netns, tools

pytestmark = pytest.mark.lab


@pytest.fixture
def workstation(monkeypatch):
    tools.require("ip", "ssh", root=True)
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    with closing(netns.Namespace(f"{netns.unique_prefix()}route")) as namespace:
        yield namespace


@pytest.fixture
def on_the_network(workstation):
    workstation.ip("link", "add", "eth0", "up", "type", "veth", "peer", "name", "eth1")
    workstation.ip("link", "set", "eth1", "up")
    workstation.ip("address", "add", "192.168.7.200/24", "dev", "eth0")
    return workstation


@pytest.fixture
def with_gateway(on_the_network):
    on_the_network.ip("address", "add", "192.168.7.1/32", "dev", "lo")
    return on_the_network


def verdicts(namespace, changes="", existing=()):
    with namespace.entered():
        found = check_route(Access(plan_of(changes), "token", "key"), existing)
    return [f"{finding.level}: {finding.message}; {finding.fix}" for finding in found]


def test_no_route_is_an_error_that_names_the_jump_host(workstation):
    [verdict] = verdicts(workstation)
    assert verdict.startswith("error: this machine has no route") and "helper.jumpHost" in verdict
    assert verdicts(workstation, "preflight.skip: [route]") == ["ok: waived by preflight.skip; "]


def test_a_silent_gateway_only_warns(on_the_network):
    [verdict] = verdicts(on_the_network)
    assert verdict.startswith("warning: the gateway 192.168.7.1 does not answer")


def test_a_gateway_that_refuses_connections_proves_the_route(with_gateway):
    assert verdicts(with_gateway) == ["ok: this machine reaches 192.168.7.0/24; "]


def test_a_foreign_machine_at_the_helpers_address_is_an_error_but_the_helper_is_not(with_gateway):
    with_gateway.ip("address", "add", "192.168.7.10/32", "dev", "lo")
    with with_gateway.entered(), socket.create_server(("192.168.7.10", 22)):
        [verdict] = verdicts(with_gateway)
        assert verdict.startswith("error: another machine already has 192.168.7.10")
        assert verdicts(with_gateway, existing=["helper"])[0].startswith("ok")


def test_a_stale_ssh_agent_is_an_error(with_gateway, tmp_path, monkeypatch):
    monkeypatch.setenv("SSH_AUTH_SOCK", str(tmp_path / "gone"))
    [verdict] = verdicts(with_gateway)
    assert verdict.startswith("error") and "unset SSH_AUTH_SOCK" in verdict


def test_a_jump_host_that_does_not_answer_is_named(with_gateway):
    [verdict] = verdicts(with_gateway, "helper.jumpHost: admin@192.168.7.1")
    assert verdict.startswith("error: no login at admin@192.168.7.1") and "refused" in verdict
