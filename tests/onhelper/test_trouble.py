"""What needs a person, and what does not."""

from dataclasses import replace

import pytest

from okd_infra.onhelper import trouble
from okd_infra.onhelper.cluster import kube, observation
from okd_infra.onhelper.protocol import ClusterView, Observation, planned
from okd_infra.render import facts
from tests.stacks import plan_of

NOW, HOUR, GIB = 1_800_000_000, 3600, 1024**3
LAB = facts.lab(plan_of("workers.w: {count: 1, firstIp: 192.168.7.61}"))
READY = {node["name"]: None for node in planned(LAB)}
ADDRESSES = [node["ip"] for node in planned(LAB)]
BACKUP = {"name": "b", "made_at": NOW - HOUR, "is_copied": False, "error": None}
WELL = Observation(
    *(True, False, True, True, {}, {}, ADDRESSES, {}, ClusterView(None, True, READY)),
    age=100 * HOUR,
    last_backup=BACKUP,
    disk_size=40 * GIB,
    disk_free=5 * GIB,
)


def with_cluster(**fields):
    return replace(WELL, cluster=replace(WELL.cluster, **fields))


def worker_down(**fields):
    return with_cluster(nodes=READY | {"w-1": "not Ready"}, **fields)


def keys(observed, period=24 * HOUR):
    return [found.key for found in trouble.find(LAB, observed, NOW, period)]


@pytest.mark.parametrize(
    ("observed", "expected"),
    [
        (WELL, []),
        (replace(WELL, is_installed=False, answering=[]), ["install/cluster"]),
        (replace(WELL, cluster=ClusterView("no answer")), ["api/cluster"]),
        (worker_down(), ["node/w-1"]),
        (replace(WELL, answering=ADDRESSES[:-1]), ["node/w-1"]),
        (worker_down(rebooting={"w-1": NOW - 60}), []),
        (worker_down(rebooting={"w-1": NOW - HOUR}), ["node/w-1"]),
        (replace(with_cluster(rebooting={"w-1": 1}), answering=ADDRESSES[:-1]), []),
        (with_cluster(operators={"dns": "Progressing"}, cordoned=["w-1"]), []),
        (replace(WELL, extras={"addons.a": None, "addons.b": "gone"}), ["add-on/addons.b"]),
        (replace(WELL, expiries={"the API": NOW + HOUR}), ["certificate/the API"]),
        (replace(WELL, expiries={"the API": NOW + HOUR}, age=HOUR), []),
        (replace(WELL, last_backup=BACKUP | {"error": "no room"}), ["backup/failed"]),
        (replace(WELL, last_backup=BACKUP | {"made_at": NOW - 26 * HOUR}), ["backup/overdue"]),
        (replace(WELL, disk_free=3 * GIB), ["disk/helper"]),
    ],
)
def test_what_needs_a_person(observed, expected):
    assert keys(observed) == expected


def test_no_backup_is_due_without_a_schedule():
    assert keys(replace(WELL, last_backup=BACKUP | {"made_at": None}), period=None) == []


def test_a_degraded_pool_and_a_planned_reboot_are_read_from_the_api(helper, monkeypatch):
    def made(name, annotations=None, **conditions):
        listed = [
            {"type": kind, "status": str(holds), "lastTransitionTime": "2027-01-15T07:59:00Z"}
            for kind, holds in conditions.items()
        ]
        metadata = {"name": name, "annotations": annotations or {}}
        return {"metadata": metadata, "spec": {}, "status": {"conditions": listed}}

    class Api:
        def items(self, path):
            busy, broken = made("a", Updated=False), made("b", Updated=False, Degraded=True)
            return [busy, broken] if path == kube.MACHINE_CONFIG_POOLS else []

        def find(self, _):
            return None

    nodes = {name: made(name, Ready=True) for name in READY}
    nodes["w-1"] = made("w-1", {"machineconfiguration.openshift.io/state": "Working"}, Ready=False)
    monkeypatch.setattr(observation.owned_nodes, "by_name", lambda *_: nodes)
    monkeypatch.setattr(observation.csr, "uncertified", lambda *_: [])
    cluster, _ = observation.view(Api(), LAB)
    assert cluster.rebooting == {"w-1": NOW - 60}
    assert keys(replace(WELL, cluster=cluster)) == ["operator/machine config pool b"]
