"""What `status` and a time-out say of an install."""

import json
from dataclasses import asdict, replace

import pytest

from okd_infra.onhelper import diagnosis, readiness
from okd_infra.onhelper.cluster import health
from okd_infra.onhelper.protocol import ClusterView, Observation
from okd_infra.render import facts
from tests.stacks import plan_of


def lab_of(changes=""):
    return facts.lab(plan_of(f"workers.w: {{count: 1, firstIp: 192.168.7.61}}, {changes}"))


LAB = lab_of()
BOOTSTRAP, MASTER, *_, WORKER = LAB["nodes"]
FILES = ["/offers/m.ipxe", "/coreos/kernel", "/coreos/initramfs", "/coreos/rootfs", "/ignition/w"]
ALL_READY = {node["name"]: None for node in LAB["nodes"] if node != BOOTSTRAP}
NO_API = ClusterView("The API does not answer")
NOTHING = Observation(
    is_prepared=True,
    has_expired=False,
    is_bootstrapped=False,
    is_installed=False,
    leases={},
    fetches={},
    answering=[],
    backends={},
    cluster=NO_API,
)


def fetched(paths):
    ip = WORKER["ip"]
    return replace(NOTHING, leases={ip: WORKER["mac"]}, fetches={ip: paths})


def booted(*, is_bootstrapped=True, **cluster):
    return replace(
        NOTHING,
        is_bootstrapped=is_bootstrapped,
        answering=[node["ip"] for node in LAB["nodes"]],
        cluster=ClusterView(is_bootstrapped=is_bootstrapped, **cluster),
    )


@pytest.mark.parametrize(
    ("seen", "missing", "cause"),
    [
        (NOTHING, "no DHCP lease", "VLAN"),
        (replace(NOTHING, leases={WORKER["ip"]: MASTER["mac"]}), "no DHCP lease", "bridge"),
        (fetched([]), "no boot script", "another DHCP offer"),
        (fetched(FILES[:1]), "no kernel", "doctor"),
        (fetched(FILES[:2]), "no initramfs", "network.mtu"),
        (fetched(FILES[:3]), "no root file system", "CPU model"),
        (fetched(FILES[:4]), "no Ignition file", "too little memory"),
        (fetched(FILES), "does not answer at 192.168.7.61", "writing its disk"),
        (booted(is_bootstrapped=False), "no certificate", "is normal"),
        (booted(), "no certificate", "api-int.okd.lab.test:22623"),
        (booted(pending=[["csr-1", "w-1", "it is odd"]]), "has not registered", "it is odd"),
        (booted(pending=[["csr-1", "w-1", None]]), "has not registered", "it is valid"),
        (booted(nodes={"w-1": "not Ready: no CNI"}), "is not Ready", "no CNI"),
    ],
)
def test_the_first_step_that_did_not_happen_is_named(seen, missing, cause):
    step = diagnosis.stuck_at(LAB, WORKER, seen)
    assert missing in step.missing and cause in step.cause


def test_a_ready_node_is_not_stuck_although_a_new_helper_never_saw_it_boot():
    assert diagnosis.stuck_at(LAB, WORKER, replace(NOTHING, cluster=ClusterView())) is not None
    seen = replace(NOTHING, cluster=ClusterView(nodes=ALL_READY))
    assert diagnosis.stuck_at(LAB, WORKER, seen) is None


def test_power_comes_before_all_else():
    assert diagnosis.stuck_at(LAB, WORKER, booted(), is_running=False).missing == "is not running"


def test_a_bootstrap_node_without_an_api_points_at_its_journal():
    step = diagnosis.stuck_at(LAB, BOOTSTRAP, booted(is_bootstrapped=False, error="down"))
    assert step.missing == "serves no API" and "bootkube" in step.cause
    assert diagnosis.stuck_at(LAB, BOOTSTRAP, booted(is_bootstrapped=False)) is None


def test_agent_nodes_are_not_asked_for_steps_that_they_do_not_take():
    files = ["/offers/m.ipxe", *(f"/agent/agent-{n}" for n in ("vmlinuz", "initrd", "rootfs"))]
    by_network = diagnosis.stuck_at(lab_of("cluster.installer: agent"), WORKER, fetched(files))
    by_iso = diagnosis.stuck_at(
        lab_of("cluster.installer: agent, cluster.boot: iso"), WORKER, NOTHING
    )
    assert by_network.missing == by_iso.missing == "does not answer at 192.168.7.61"


def test_a_dead_api_is_not_blamed_on_each_node():
    seen = replace(booted(error="The API does not answer"), is_installed=True)
    assert diagnosis.explain(LAB, seen) == ["The API does not answer"]


@pytest.mark.parametrize(
    ("seen", "phase"),
    [
        (replace(NOTHING, is_prepared=False), "prepare"),
        (NOTHING, "boot"),
        (booted(is_bootstrapped=False), "bootstrap"),
        (booted(nodes={"w-1": None}), "nodes"),
        (booted(nodes=ALL_READY, unserved=["w-1"]), "nodes"),
        (booted(nodes=ALL_READY, operators={"dns": "Degraded"}), "operators"),
        (booted(nodes=ALL_READY, rollouts={"cluster version": "Progressing"}), "operators"),
        (booted(nodes=ALL_READY, operators={"dns": None}), "ready"),
        (replace(booted(error="down"), is_installed=True), "API down"),
    ],
)
def test_phase(seen, phase):
    assert readiness.phase_of(LAB, seen) == phase


def test_counts_leave_out_unplanned_nodes_and_the_bootstrap_node():
    nodes = {"w-1": None, "control-plane-1": "not Ready", "unplanned": None}
    cluster = ClusterView(nodes=nodes, operators={"dns": None, "etcd": None, "console": "Degraded"})
    assert readiness.counts(LAB, cluster) == "nodes 1/4, operators 2/3"


def test_pending_requests_and_unhealthy_operators_are_listed():
    seen = booted(
        nodes=ALL_READY,
        operators={"dns": None, "console": "Degraded: no route"},
        pending=[["csr-1", "localhost", "a node got no name"]],
    )
    assert diagnosis.explain(LAB, seen) == [
        "CSR csr-1 for localhost is pending: a node got no name",
        "operator console is Degraded: no route",
    ]


def test_expired_certificates_are_named():
    assert "have expired" in diagnosis.explain(LAB, replace(NOTHING, has_expired=True))[-2]


def test_errors_that_are_normal_are_called_so_only_while_they_are():
    def notes(seen, lab=LAB, **backends):
        return " ".join(diagnosis.expected_now(lab, replace(seen, backends=backends)))

    assert "HTTP 500" in notes(NOTHING)
    assert notes(booted(), w={"ingress-https": "UP"}) == ""
    assert notes(NOTHING, facts.lab(plan_of())) == ""
    assert notes(NOTHING, lab_of("cluster.installer: agent")) == ""
    assert "run no router" in notes(booted(), w={"ingress-https": "DOWN"})
    assert "its work is done" in notes(booted(), bootstrap={"api": "DOWN"})


def test_an_observation_survives_the_way_to_the_workstation():
    seen = booted(nodes=ALL_READY, pending=[["csr-1", "w-1", None]])
    assert Observation.from_json(json.loads(json.dumps(asdict(seen)))) == seen


def test_each_condition_names_its_own_faults():
    cluster = ClusterView(
        nodes=ALL_READY | {"control-plane-2": "not Ready"},
        operators={"dns": None, "console": "Degraded"},
        rollouts={"cluster version": None},
        pending=[["csr-1", "control-plane-1", None], ["csr-2", "unplanned", "it is odd"]],
        unserved=["w-1"],
    )
    found = readiness.conditions(LAB, cluster, is_installed=False)
    assert [(condition.name, sorted(condition.faults)) for condition in found] == [
        ("api", []),
        ("bootstrap", ["bootstrap"]),
        ("nodes", ["control-plane-2"]),
        ("certificates", ["control-plane-1", "w-1"]),
        ("operators", ["console"]),
        ("rollouts", []),
    ]


def test_no_condition_is_said_to_hold_while_the_api_is_down():
    [only] = readiness.conditions(LAB, NO_API, is_installed=True)
    assert (only.name, only.faults) == ("api", {"API": NO_API.error})


def having(message="", **statuses):
    conditions = [{"type": k, "status": v, "message": message} for k, v in statuses.items()]
    return {"status": {"conditions": conditions}}


@pytest.mark.parametrize(
    ("resource", "wanted", "problem"),
    [
        (having(Ready="True", DiskPressure="True"), health.NODE, None),
        (having("kubelet\n  stopped", Ready="Unknown"), health.NODE, "not Ready: kubelet stopped"),
        ({}, health.NODE, "not Ready"),
        ({"status": {"conditions": None}}, health.OPERATOR, "not Available"),
        (having(Available="True", Degraded="False"), health.OPERATOR, None),
        (having(Available="True", Degraded="True"), health.OPERATOR, "Degraded"),
        (having(Available="True", Progressing="True"), health.OPERATOR, "Progressing"),
        (having(Available="True", Failing="True"), health.VERSION, "Failing"),
        (having(Updated="False", Degraded="False"), health.POOL, "not Updated"),
        (having("x" * 5000, Ready="False"), health.NODE, "not Ready: " + "x" * 300),
    ],
    ids=range(10),
)
def test_health(resource, wanted, problem):
    assert health.problem(resource, wanted) == problem
