"""The components in a program of the user's own."""

import pulumi

from okd_infra import Cluster, HelperNode, OkdNode, Site
from tests.components.engine import IMAGE, REMOTE, VM, attempt, up
from tests.stacks import settings


def test_a_helper_alone_is_made_and_configured():
    update = up(program=lambda: HelperNode("dns", Site.load()))
    [vm] = update.of(VM)
    assert (vm.name, vm.inputs["name"]) == ("dns-vm", "okd-helper")
    assert [command.name for command in update.of(REMOTE)] == ["dns-configure"]
    assert {"site-check-hosts", "dns-vm", "dns-check"} <= update.before("dns-configure")
    assert "/etc/haproxy/haproxy.cfg" in update.files("dns")
    request = update["dns-configure"].request
    assert (request["credentials"], request["drains"]) == (None, None)


def test_a_node_alone_is_one_vm():
    update = up(program=lambda: OkdNode("spare", Site.load(), "control-plane-2"))
    [vm] = update.of(VM)
    assert (vm.name, vm.inputs["name"]) == ("spare-vm", "okd-control-plane-2")
    assert update.before("spare-vm") == {"site-check-hosts", "spare-identity"}
    assert not update.of(IMAGE, REMOTE)


def test_a_node_waits_for_the_steps_that_it_is_given():
    def program():
        site = Site.load()
        OkdNode("first", site, "bootstrap", after=[HelperNode("dns", site).configured])

    assert "dns-configure" in up(program=program).before("first-vm")


def test_an_unknown_machine_is_refused_with_the_known_ones():
    update = attempt(settings(), program=lambda: OkdNode("spare", Site.load(), "master"))
    assert isinstance(update.error, pulumi.RunError)
    assert "control-plane-1" in str(update.error)
    assert not update.of(VM)


def test_bad_settings_stop_a_site():
    update = attempt(settings("network.cidr: nonsense"), program=Site.load)
    assert isinstance(update.error, pulumi.RunError)
    assert "network.cidr" in str(update.error)


def test_settings_in_code_replace_the_stacks_and_only_the_record_is_exported():
    update = up(program=lambda: Cluster("edge", {"workers": {"gpu": {"count": 1}}}))
    assert update["edge-node-gpu-1-vm"].inputs["name"] == "okd-gpu-1"
    assert list(update.outputs) == ["okdInfra:edge"]
