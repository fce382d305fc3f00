"""Which bound volumes are left with no node."""

import pytest

from okd_infra.onhelper.cluster.node_volumes import can_reach, without


def node(name, annotations=(), **labels):
    return {"metadata": {"name": name, "labels": labels, "annotations": dict(annotations)}}


def volume(name, *terms, phase="Bound"):
    spec = {"claimRef": {"namespace": "shop", "name": name}}
    if terms:
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": list(terms)}}
    return {"metadata": {"name": f"pv-{name}"}, "spec": spec, "status": {"phase": phase}}


def term(key, operator, *values, kind="matchExpressions"):
    return {kind: [{"key": key, "operator": operator, "values": list(values)}]}


NODES = {"a": node("a", zone="1"), "b": node("b", zone="1"), "c": node("c", zone="2")}
IN_ZONE = volume("db", term("zone", "In", "1"))


@pytest.mark.parametrize(
    ("terms", "reaching"),
    [
        ([], "abc"),
        ([{}], ""),
        ([term("zone", "In", "2")], "c"),
        ([term("zone", "NotIn", "2")], "ab"),
        ([term("rack", "NotIn", "2")], "abc"),
        ([term("rack", "Exists")], ""),
        ([term("rack", "DoesNotExist")], "abc"),
        ([term("zone", "Gt", "1")], "c"),
        ([term("zone", "Lt", "2")], "ab"),
        ([term("rack", "Lt", "2")], ""),
        ([term("metadata.name", "In", "a", kind="matchFields"), term("zone", "In", "2")], "ac"),
        ([term("metadata.name", "In", "a", kind="matchFields") | term("zone", "In", "2")], ""),
    ],
)
def test_node_affinity_is_read_as_the_scheduler_reads_it(terms, reaching):
    assert "".join(n for n in NODES if can_reach(NODES[n], volume("db", *terms))) == reaching


def test_a_claim_is_named_only_when_the_last_node_that_reaches_it_goes():
    assert without(["a"], NODES, [IN_ZONE]) == {"claims": {}, "reachable": ["pv-db"]}
    both = {"a": ["shop/db"], "b": ["shop/db"]}
    assert without(["a", "b", "c"], NODES, [IN_ZONE]) == {"claims": both, "reachable": []}


def test_a_node_that_is_being_removed_too_reaches_nothing():
    nodes = NODES | {"b": node("b", {"okd-infra/cordoned": "removal"}, zone="1")}
    assert without(["a"], nodes, [IN_ZONE])["claims"] == {"a": ["shop/db"]}


def test_a_volume_that_is_unbound_or_has_no_node_already_holds_no_node_back():
    volumes = [volume("x", term("zone", "In", "2"), phase="Available"), volume("y", {})]
    assert without(["c", "unknown"], NODES, volumes) == {"claims": {}, "reachable": []}
