"""Operators report as library-go's status controller does, on a clock of the test's own."""

from types import SimpleNamespace

import pytest

from okd_infra.onhelper.cluster import degradation, kube
from okd_infra.onhelper.host.system import Failure

INERTIA, FOREVER = 120, 10**9
RELATED = {"group": "operator.openshift.io", "resource": "authentications", "name": "cluster"}


class Cluster:
    """`faults` has when each condition begins and ends. The other times are ends."""

    def __init__(self):
        self.now, self.faults, self.related = 0, {}, [RELATED]
        self.rollout = self.reboots = self.outage = 0

    def sleep(self, seconds):
        self.now += seconds

    def find(self, path):
        assert path == "/apis/operator.openshift.io/v1/authentications/cluster"
        conditions = [condition(name, True, "it is wrong") for name in self._present(0)]
        return {"status": {"conditions": [condition("NodeDegraded", False), *conditions]}}

    def items(self, path):
        if 0 < self.now < self.outage:
            raise kube.ApiError("no answer")
        if path.endswith("pools"):
            return [{"status": {"conditions": [condition("Updating", self.now < self.reboots)]}}]
        message = "\n".join(f"{name}: it is wrong" for name in self._present(0)) or "All is well"
        conditions = [
            condition("Degraded", bool(self._present(INERTIA)), message),
            condition("Progressing", self.now < self.rollout),
        ]
        status = {"conditions": conditions, "relatedObjects": self.related}
        return [{"metadata": {"name": "authentication"}, "status": status}]

    def _present(self, age):
        return [name for name, (start, end) in self.faults.items() if start + age <= self.now < end]

    def step(self, **faults):
        with degradation.failing_on_new_faults(self):
            self.faults |= faults


def condition(kind, holds, message=""):
    return {"type": kind, "status": str(holds), "message": message}


@pytest.fixture
def cluster(helper, monkeypatch):
    made = Cluster()
    clock = SimpleNamespace(monotonic=lambda: made.now, sleep=made.sleep)
    monkeypatch.setattr(degradation, "time", clock)
    return made


def test_a_fault_that_inertia_still_hides_fails_the_step_and_each_retry(cluster):
    said = "Operator authentication is now degraded: RouterCertsDegraded: it is wrong"
    with pytest.raises(Failure, match=said):
        cluster.step(RouterCertsDegraded=(2, FOREVER))
    with pytest.raises(Failure, match=said):
        cluster.step()
    cluster.step(RouterCertsDegraded=(2, cluster.now + 20))


def test_a_step_that_failed_halfway_does_not_excuse_its_fault(cluster):
    with pytest.raises(KeyboardInterrupt), degradation.failing_on_new_faults(cluster):
        cluster.faults["RouterCertsDegraded"] = 0, FOREVER
        raise KeyboardInterrupt
    cluster.sleep(600)
    with pytest.raises(Failure, match="RouterCertsDegraded"):
        cluster.step()


@pytest.mark.parametrize("age", [10, 600])
def test_a_fault_from_before_fails_no_step(cluster, age):
    cluster.step()
    cluster.faults["OldDegraded"] = cluster.now - age, FOREVER
    cluster.step()
    assert cluster.now < 20


def test_a_passing_fault_from_before_excuses_no_other(cluster):
    cluster.faults["OldDegraded"] = -10, 30
    with pytest.raises(Failure, match="NewDegraded"):
        cluster.step(NewDegraded=(0, FOREVER))


@pytest.mark.parametrize("cause", ["rollout", "reboots", "outage"])
def test_a_fault_that_ends_with_a_roll_out_is_waited_for(cluster, cause):
    setattr(cluster, cause, 900)
    cluster.step(DeploymentDegraded=(0, 960))
    assert cluster.now == 960


def test_a_roll_out_that_never_ends_fails(cluster):
    cluster.rollout = FOREVER
    with pytest.raises(Failure, match="DeploymentDegraded"):
        cluster.step(DeploymentDegraded=(0, FOREVER))


def test_an_operator_without_a_resource_of_its_own_is_judged_by_its_verdict(cluster):
    cluster.related = []
    with pytest.raises(Failure, match="authentication is now degraded: SyncDegraded"):
        cluster.step(SyncDegraded=(-INERTIA, FOREVER))
