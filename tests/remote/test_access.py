"""A step on the workstation must see the plan that the program saw."""

import json
from dataclasses import replace

import pytest

from okd_infra.plan import History
from okd_infra.remote.access import Access
from tests.stacks import EXAMPLES, example_plan, plan_of

UNUSUAL = plan_of(
    "cluster: {name: okd, baseDomain: lab.test, version: 4.21.0-okd-scos.11, installTimeout: 90m, "
    "drainTimeout: 45s, proxy: {https: 'http://me:pw@proxy.lab.test:3128', noProxy: [a.test]}, "
    "imageMirrors: [{source: quay.io/okd, mirrors: [m.test/okd]}]}, "
    "finish: {registry: emptyDir, nfs: true, defaultCatalogs: false, admins: [ada]}, "
    "workers: {a: {count: 1, memory: 8704MiB}, b: {count: 0}}, preflight.skip: [clock]"
)
PLANS = {path.stem: example_plan(path.stem) for path in EXAMPLES} | {
    "unusual settings": UNUSUAL,
    "with a history": replace(UNUSUAL, history=History({"a-1": "elsewhere"}, True, True)),
}


@pytest.mark.parametrize("name", PLANS)
def test_a_packed_plan_comes_back_the_same(name):
    access = Access(PLANS[name], "token", "key")
    back = Access.unpacked(json.loads(json.dumps(access.packed())), {"192.168.7.10": "host key"})
    assert back.plan.settings == access.plan.settings
    assert back.plan.machines == access.plan.machines
    assert back.plan.dns_records == access.plan.dns_records
    assert back.packed() == access.packed()


def test_a_traceback_would_show_no_secret():
    shown = repr(Access(UNUSUAL, "the-token", "the-key"))
    assert not any(secret in shown for secret in ("the-token", "the-key", "me:pw"))


def test_a_stored_step_replays_with_a_value_that_is_refused_today():
    packed = Access(UNUSUAL, "token", "key").packed()
    packed["settings"]["cluster"]["proxy"]["https"] = "http://u:100%@proxy.test"
    assert Access.unpacked(packed, {}).plan.machines == UNUSUAL.machines
