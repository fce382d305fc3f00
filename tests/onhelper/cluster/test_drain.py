"""Which pods a drain evicts, and in which order."""

import pytest

from okd_infra.onhelper.cluster import drain


def pod(uid, namespace="default", **metadata):
    return {"metadata": {"uid": uid, "namespace": namespace, **metadata}, "spec": {"nodeName": "w"}}


APP, ROUTER = pod("app"), pod("router", "openshift-ingress")
ENDING = pod("ending", deletionTimestamp="soon")


def due(*pods, dead=()):
    return drain.pods_to_evict(list(pods), {p["metadata"]["uid"] for p in pods}, dead)


def test_routers_go_once_all_else_has_ended():
    assert due(ROUTER, APP) == [APP]
    assert due(ROUTER, ENDING) == [ENDING]
    assert due(ROUTER) == [ROUTER]


@pytest.mark.parametrize(
    "metadata",
    [
        {"ownerReferences": [{"kind": "DaemonSet"}]},
        {"annotations": {"kubernetes.io/config.mirror": "1"}},
    ],
)
def test_the_nodes_own_pods_stay_and_hold_no_router_up(metadata):
    assert due(pod("own", **metadata), ROUTER) == [ROUTER]


def test_a_dead_nodes_pods_are_evicted_but_not_waited_for():
    assert due(APP, ENDING, dead={"w"}) == [APP]
    assert due(APP, ENDING, dead={"another"}) == [APP, ENDING]


def test_a_pod_that_has_come_since_the_cordon_stays():
    assert drain.pods_to_evict([APP, pod("again")], initial={"app"}, dead=()) == [APP]
