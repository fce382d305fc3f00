"""Which resources the update of an okd-infra command targets."""

import pytest

from okd_infra.engine import targets
from okd_infra.errors import UserError

STACK = "urn:pulumi:lab::p::pulumi:pulumi:Stack::p-lab"


def step(kind, name, parent=STACK, op="same", **state):
    above = "" if parent == STACK else parent.split("::")[2] + "$"
    urn = f"urn:pulumi:lab::p::{above}{kind}::{name}"
    saved = {"urn": urn, "type": kind, "parent": parent, "custom": "okd-infra" not in kind, **state}
    return {"op": op, "urn": urn, "oldState": saved, "newState": None if op == "delete" else saved}


CLUSTER, OTHER = (step("okd-infra:index:Cluster", name) for name in ("a", "b"))
CHECK = step("command:local:Command", "a-check-hosts", CLUSTER["urn"], "update")
LIFETIME = step("command:local:Command", "okd-1-lifetime", dependencies=[CHECK["urn"]])
HELPER = step("okd-infra:index:HelperNode", "a-helper", CLUSTER["urn"])
NODE = step("okd-infra:index:OkdNode", "a-node-w", CLUSTER["urn"])
OWN = [CLUSTER, CHECK, LIFETIME, HELPER, NODE]
FOREIGN = [
    OTHER,
    step("command:local:Command", "b-check-hosts", OTHER["urn"], "update"),
    step("command:local:Command", "okd-2-lifetime", dependencies=[OTHER["urn"]]),
    step("kubernetes:core/v1:Namespace", "shop", op="delete"),
]


def vm(machine, op):
    return step("proxmoxve:index/vmLegacy:VmLegacy", "it-vm", machine["urn"], op)


def test_only_the_clusters_own_and_none_that_would_be_deleted():
    found = targets.of_cluster([*FOREIGN, *OWN, vm(NODE, "delete")], CLUSTER["urn"])
    assert found == [each["urn"] for each in OWN]


def test_a_command_of_an_earlier_release_is_dropped_unless_that_would_run_something():
    former, hook = (
        step("command:remote:Command", name, CLUSTER["urn"], "delete", inputs=inputs)
        for name, inputs in {"a-recall": {"create": "x"}, "a-drain": {"delete": "x"}}.items()
    )
    found = targets.of_cluster([*OWN, former, hook], CLUSTER["urn"])
    assert (former["urn"] in found, hook["urn"] in found) == (True, False)


def test_a_reinstall_may_delete_a_node():
    doomed = vm(NODE, "delete")
    assert doomed["urn"] in targets.of_cluster([*OWN, doomed], CLUSTER["urn"], deletes_nodes=True)


@pytest.mark.parametrize(
    ("machine", "op", "deletes_nodes"),
    [(NODE, "replace", False), (HELPER, "replace", True), (HELPER, "delete", True)],
)
def test_a_vm_that_no_question_named_is_kept(machine, op, deletes_nodes):
    with pytest.raises(UserError, match=f"would {op} it-vm"):
        targets.of_cluster([*OWN, vm(machine, op)], CLUSTER["urn"], deletes_nodes=deletes_nodes)


def test_a_cluster_that_has_left_the_program_is_kept():
    with pytest.raises(UserError, match="no longer has the Cluster"):
        targets.of_cluster(
            [CLUSTER | {"op": "delete"}, *FOREIGN], CLUSTER["urn"], deletes_nodes=True
        )


def test_the_machine_that_is_being_replaced_may_get_another_vm():
    moved = vm(HELPER, "replace")
    assert moved["urn"] in targets.of_cluster([*OWN, moved], CLUSTER["urn"], replaced=HELPER["urn"])
