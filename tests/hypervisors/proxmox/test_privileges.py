"""`doctor` agrees with Proxmox on what the token may do, and the line that it prints fixes it."""

import pytest

from okd_infra.hypervisors.proxmox import privilege_rules
from tests.hypervisors.proxmox.datacenter import VERSIONS
from tests.testbed.proxmox import TagPolicy, Vnet
from tests.testbed.proxmox.access import LEAST_PRIVILEGES

EVERYTHING = "proxmox: {endpoint: pve, pool: lab, startOrder: true, vlan: 7}, finish.snapshot: true"
OUTSIDE_VMS = ("/storage", "/nodes", "/sdn")


def with_role(lab, *paths, propagate=1):
    lab.server.token.acl = {}
    lab.server.token.roles["Mine"] = set(LEAST_PRIVILEGES) - {"Pool.Allocate"}
    for path in paths:
        lab.server.token.assigned[path] = {"Mine": bool(propagate)}


def is_refused_until_the_fix(lab):
    assert "Permission check failed" in lab.refusal()
    first = lab.faults()[0]
    assert (first.check, first.level) == ("privileges", "error")
    assert not first.is_waivable
    lab.follow(first)
    assert [f for f in lab.faults() if f.level == "error"] == []
    assert lab.refusal() is None
    return first.message


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("changes", ["", EVERYTHING])
def test_a_bare_token(make_lab, version, changes):
    lab = make_lab(changes)
    lab.server.version = version
    with_role(lab)
    is_refused_until_the_fix(lab)
    assert not lab.server.token.may("/access", *LEAST_PRIVILEGES)
    assert not lab.server.token.may("/nodes/pve", "Sys.Modify")


@pytest.mark.parametrize("paths", [("/",), ("/vms", *OUTSIDE_VMS)])
def test_grants_that_do_not_propagate(make_lab, paths):
    lab = make_lab()
    with_role(lab, *paths, propagate=0)
    is_refused_until_the_fix(lab)
    assert lab.server.token.may("/vms/999", "VM.Allocate"), "a later worker needs no new grant"


@pytest.mark.parametrize("path", ["/vms", "/vms/500", "/sdn/zones/localnetwork/vmbr0"])
def test_a_deeper_grant_that_hides_the_role(make_lab, path):
    lab = make_lab("workers.a.nodes: [{name: a, vmId: 500}]")
    lab.server.token.acl[path] = {"VM.Audit", "SDN.Audit"}
    assert is_refused_until_the_fix(lab).endswith(f" on {path}")


def test_rights_on_a_pool_do_until_proxmox_checks_the_tags_of_new_vms(make_lab):
    lab = make_lab("proxmox.pool: lab, helper.vmId: 500")
    with_role(lab, "/pool/lab", *OUTSIDE_VMS)
    lab.server.version = "8.4.21"
    assert (lab.faults(), lab.refusal()) == ([], None)

    lab.server.version = "9.2.11"
    lab.server.add_foreign_vm(500, "nas")
    lab.follow(lab.faults()[0])
    assert lab.refusal() is None
    assert not lab.server.token.privileges("/vms/500"), "the token stays out of others' VMs"


def test_moving_to_a_pool_takes_a_privilege_that_creating_in_it_does_not(make_lab):
    lab = make_lab("proxmox.pool: lab")
    with_role(lab, "/")
    assert lab.faults() == []
    lab.create_own_vms()
    (fault,) = lab.faults()
    assert fault.message.endswith("lacks Pool.Allocate on /pool/lab")
    lab.follow(fault)
    assert lab.faults() == []


@pytest.mark.parametrize("name", ["lab", "lab/okd/one"])
def test_a_missing_pool_is_made_with_its_parents(make_lab, name):
    lab = make_lab()
    (fault,) = privilege_rules.pool(name, set())
    lab.follow(fault)
    assert name in lab.server.pools


def test_a_missing_pool_is_found(make_lab):
    lab = make_lab("proxmox.pool: lab")
    lab.server.pools.clear()
    assert [f.message for f in lab.faults()] == ["the resource pool lab does not exist"]


@pytest.mark.parametrize(
    "policy",
    [
        TagPolicy("none"),
        TagPolicy("list", {"theirs"}),
        TagPolicy("existing", {"theirs"}),
        TagPolicy(registered={"control-plane"}),
        TagPolicy("list", {"theirs"}, registered={"okd-infra"}),
    ],
    ids=repr,
)
def test_a_tag_policy(make_lab, policy):
    lab = make_lab()
    lab.server.tag_policy, mode, listed = policy, policy.user_allow, set(policy.allow_list)
    lab.server.version = "8.4.21"
    assert (lab.faults(), lab.refusal()) == ([], None)
    lab.server.version = "9.2.11"
    assert "tags" in is_refused_until_the_fix(lab)
    assert policy.user_allow == mode and policy.allow_list >= listed


def test_a_tag_policy_that_the_token_cannot_see(make_lab):
    lab = make_lab()
    with_role(lab, "/vms", *OUTSIDE_VMS)
    lab.server.tag_policy.user_allow = "list"
    (doubt,) = lab.faults()
    assert doubt.level == "warning"
    lab.follow(doubt)
    is_refused_until_the_fix(lab)


@pytest.mark.parametrize(
    ("version", "lacks"),
    [("8.4.21", "Sys.Audit on /nodes"), ("9.2.11", "Mapping.Use on /mapping/cpu/fast")],
)
def test_a_custom_cpu(make_lab, version, lacks):
    lab = make_lab("proxmox.cpuType: custom-fast")
    lab.server.version, lab.server.custom_cpus = version, {"fast"}
    with_role(lab, "/vms", "/storage", "/nodes/pve", "/sdn")
    assert is_refused_until_the_fix(lab).endswith(lacks)
    assert not lab.server.token.may("/mapping/pci/gpu", "Mapping.Use")

    lab.server.custom_cpus = set()
    assert "not found" in lab.refusal()
    assert lab.faults()[-1].fix == "set proxmox.cpuType to one of: host"


@pytest.mark.parametrize("on_vnet", [set(), {"SDN.Audit"}])
def test_a_vnet_that_the_token_may_not_use(make_lab, on_vnet):
    lab = make_lab("proxmox.bridge: net1, network.mtu: 1450")
    lab.host.bridges.clear()
    lab.server.vnets["net1"] = Vnet()
    lab.server.token.acl["/sdn"] = on_vnet
    is_refused_until_the_fix(lab)
