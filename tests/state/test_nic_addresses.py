"""No edit of a pool's nodes moves the address of another node's extra NIC."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from okd_infra.state.record import Record
from okd_infra.state.resolve import StoredPlan, resolve
from tests.stacks import plan_of
from tests.state.test_edits import recorded

NICS = [{"bridge": "vmbr1", "firstIp": "10.0.50.11/24"}]


def plan_with(names, history=None):
    return plan_of({"workers.a": {"nics": NICS, "nodes": [{"name": n} for n in names]}}, history)


def addresses(plan):
    return {node.name: node.nics[0].address.ip.packed[-1] for node in plan.workers}


@pytest.mark.parametrize("is_of_0_2_0", [False, True])
@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"w1": 11, "w2": 12}, {"w0": 13, "w1": 11, "w2": 12}),
        ({"w0": 11, "w1": 12}, {"w1": 12}),
        ({"w0": 11, "w1": 12}, {"w1": 12, "w2": 13}),
        ({"w1": 11}, {"w1": 11, "w5": 15}),
    ],
)
def test_deployed_nodes_keep_their_addresses(before, after, is_of_0_2_0):
    first = plan_with(before)
    assert addresses(first) == before
    saved = json.loads(recorded(first).text())
    if is_of_0_2_0:
        del saved["history"]["nic_offsets"]
    assert addresses(plan_with(after, Record.parse(json.dumps(saved)).history)) == after


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.lists(st.sets(st.sampled_from(["w0", "w1", "w2", "w3", "x1"]), min_size=1), max_size=5))
def test_in_any_history_none_moves_and_none_is_taken_from_a_node_that_exists(edits):
    history, before = plan_with(["w1"]).history, {}
    for names in edits:
        if {"w1", "x1"} <= names:
            continue  # both may want the same address, which a rule refuses
        stored = StoredPlan.of(plan_with(sorted(names), history))
        now = addresses(resolve(stored))
        assert StoredPlan.of(resolve(stored)) == stored
        assert all(now[name] == before[name] for name in now.keys() & before.keys())
        assert len({*(before | now).values()}) == len(before | now)
        history, before = stored.history, now
