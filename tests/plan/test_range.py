"""`network.range`: where machines go, that none moves, and that each printed fix works."""

import random
import re
from ipaddress import IPv4Address

import pytest
import yaml

from okd_infra.config.address_range import address_range, ends_of
from okd_infra.config.stackfile import Document
from okd_infra.errors import Invalid
from okd_infra.render import everything
from okd_infra.state import edits
from tests.stacks import plan_of, problems_of, settings
from tests.state.test_edits import KEY, recorded

NET = "192.168.7."
AGENT = {"cluster.installer": "agent"}
WORKERS = {"workers.compute.count": 3}
SHAPES = {
    "single": (AGENT | {"controlPlane.count": 1}, 3),
    "compact": ({}, 6),
    "standard": (WORKERS, 9),
    "five": ({"controlPlane.nodes": [{"name": name} for name in "edcba"]}, 8),
    "another pool": ({"workers.gpu.count": 5}, 11),
    "two helpers": (WORKERS | {"helper.count": 2}, 10),
    "VIPs": (AGENT | WORKERS | {"loadBalancer.mode": "cluster"}, 10),
    "libvirt": (WORKERS | {"proxmox": None, "libvirt.uri": "qemu:///system"}, 9),
}


def within(text):
    return {"network.range": NET + text}


def addresses(plan):
    return {m.name: m.ip for m in plan.machines} | {k: ip for k, ip in plan.vips.items() if ip}


def errors(changes, history=None):
    found = problems_of(Document("stack", settings(changes)), history=history)
    return [problem for problem in found if not problem.is_warning]


def refusals(changes, record):
    found = edits.review(plan_of(changes, record.history), KEY, record)
    return [problem for problem in found if not problem.is_warning]


@pytest.mark.parametrize("text", ["32-47", "32 - .47", f"32\u2013{NET}47", "32/28"])
def test_spellings(text):
    assert address_range(NET + text) == f"{NET}32-{NET}47"


@pytest.mark.parametrize("text", ["32", "47-32", "32-300", "32-", "32-7.47", "33/28", "1-2-3"])
def test_mistakes(text):
    with pytest.raises(Invalid):
        address_range(NET + text)
    assert [problem.key for problem in errors(within(text) | {"helper.count": 2})] == [
        "network.range"
    ]


@pytest.mark.parametrize(("first", "gateway"), [(240, 1), (0, 1), (20, 21), (254, 1), (253, 254)])
@pytest.mark.parametrize("shape", SHAPES)
def test_too_small_a_range_names_the_smallest_that_fits(shape, first, gateway):
    changes, needed = SHAPES[shape]
    changes = changes | {"network.gateway": f"{NET}{gateway}"}
    [problem] = errors(changes | within(f"{first}-{first + 1}"))
    assert f"of the {needed} addresses" in problem.message
    low, high = ends_of(example := problem.fix.split()[-1])
    plan = plan_of(changes | {"network.range": example})
    assert plan.range_layout.size == needed
    assert all(low <= address <= high for address in addresses(plan).values())


def test_no_file_holds_an_address_outside_it_and_dhcp_has_no_pool():
    plan = plan_of(SHAPES["two helpers"][0] | within("240-249"))
    text = "\n".join(str(content) for content in everything(plan).values())
    assert {int(n) for n in re.findall(r"192\.168\.7\.(\d+)", text)} == {0, 1, *range(240, 250)}
    assert set(re.findall(r"dhcp-range=[\d.]+,(\w+)", text)) == {"static"}


def test_no_edit_of_the_machines_moves_another():
    choose = random.Random(1)
    for _ in range(30):
        stack, seen = within(f"10-{choose.randrange(25, 99)}"), {}
        for _ in range(8):
            pool, count = choose.choice(["compute", "a", "gpu", "z"]), choose.randrange(5)
            named = [{"name": f"{pool}-{n}"} for n in choose.sample(range(1, 6), count)]
            edit = {f"workers.{pool}": choose.choice([{"count": count}, {"nodes": named}])}
            edit |= {"helper.count": choose.choice([1, 2]), "bootstrap": choose.random() < 0.5}
            if not errors(edit | stack | edit):
                stack = edit | stack | edit
                now = addresses(plan_of(stack))
                assert now == {name: seen.setdefault(name, ip) for name, ip in now.items()}
        assert seen


@pytest.mark.parametrize("is_installed", [False, True])
def test_a_new_pool_that_clashes_is_told_a_free_place(is_installed):
    stack = within("20-39") | WORKERS | {"workers.gpu.count": 2}
    before = plan_of(stack)
    history = recorded(before).history if is_installed else None
    stack |= {f"workers.{'db' if is_installed else 'store'}.count": 2}
    [problem] = errors(stack, history)
    after = plan_of(stack | {problem.key: re.search(r"[\d.]{7,}", problem.fix)[0]}, history)
    assert addresses(before).items() < addresses(after).items()
    assert all(address in after.range_layout for address in addresses(after).values())


def test_a_pool_that_grows_into_another_is_told_to_add_a_pool():
    stack = within("20-39") | {"workers.compute.count": 7, "workers.gpu.count": 2}
    record = recorded(plan_of(stack))
    [problem] = errors(stack | {"workers.compute.count": 9}, record.history)
    assert problem.key == "workers.compute.firstIp"
    assert problem.fix.startswith("put the new nodes in another pool")
    more = {"count": 2, "firstIp": problem.fix.split()[-1]}
    assert refusals(stack | {"workers.more": more}, record) == []


def test_a_second_helper_is_not_told_to_move_the_first():
    stack = within("20-39") | {"controlPlane.firstIp": f"{NET}21"}
    [problem] = errors(stack | {"helper.count": 2}, recorded(plan_of(stack)).history)
    assert problem.fix.endswith("set helper.count: 1")


def test_a_given_address_may_be_outside_but_a_pool_may_not_grow_out():
    assert errors(within("20-29") | {"helper.ip": f"{NET}5"}) == []
    stack = WORKERS | {"workers.compute.firstIp": f"{NET}29"}
    [problem] = errors(stack | within("20-29"))
    assert (problem.key, problem.fix.split()[-1]) == ("workers.compute.firstIp", f"{NET}31")
    assert errors(stack | within("20-31")) == []


def test_widening_it_moves_nothing_that_init_made():
    record = recorded(plan_of(within("20-28") | WORKERS))
    assert refusals(within("20-99") | {"workers.compute.count": 30}, record) == []


@pytest.mark.parametrize(
    ("old", "new"),
    [("20-30", "20-99"), ("20-30", "40-69"), (None, "40-69"), ("20-30", None)],
)
@pytest.mark.parametrize("shape", ["standard", "five", "another pool", "two helpers", "VIPs"])
def test_an_edit_that_would_move_a_machine_says_how_to_keep_it(shape, old, new):
    stack = dict(SHAPES[shape][0])
    if not (old and new) and shape in ("two helpers", "VIPs"):  # only a range supplies VIPs
        names = ["vip"] if shape == "two helpers" else ["apiVip", "ingressVip"]
        stack |= {f"loadBalancer.{name}": f"{NET}{5 + n}" for n, name in enumerate(names)}
    record = recorded(before := plan_of(stack | (within(old) if old else {})))
    stack |= within(new) if new else {}
    if addresses(plan_of(stack)) != addresses(before):
        [problem] = refusals(stack, record)
        assert problem.key == "network.range"
        stack = with_pins(stack, problem.fix)
    assert refusals(stack, record) == []
    assert addresses(plan_of(stack)) == addresses(before)


def with_pins(stack, fix):
    stack = dict(stack)
    for pin in fix.partition(" with ")[2].split("; "):
        key, _, value = pin.removesuffix(" in place of count").partition(": ")
        if node := re.fullmatch(r"(.*)\[(\d+)\]\.ip", key):
            nodes = stack[node[1]] = list(stack[node[1]])
            nodes[int(node[2])] = nodes[int(node[2])] | {"ip": value}
            continue
        stack[key] = yaml.safe_load(value)
        if pin.endswith("in place of count"):
            del stack[key.replace(".nodes", ".count")]
    return stack


def test_a_stack_without_it_keeps_its_addresses():
    assert addresses(plan_of(WORKERS))["compute-1"] == IPv4Address(f"{NET}211")
