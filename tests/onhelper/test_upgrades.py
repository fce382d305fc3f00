import base64
import gzip
from urllib.parse import quote

import pytest

from okd_infra.onhelper import upgrades

IMAGE = "quay.io/okd/scos-release@sha256:" + "a" * 64
STUCK = {"metadata": {"namespace": "shop", "name": "db"}, "status": {"expectedPods": 1}}
RUNC = b'[crio]\n  [crio.runtime]\n    default_runtime = "runc"\n'


def version(**conditions):
    listed = [{"type": k, "status": "False", "message": text} for k, text in conditions.items()]
    return {"status": {"desired": {"version": "4.20.2"}, "conditions": listed}}


def machine_config(contents, name="pin", path="/etc/crio/crio.conf.d/01-runtime", **metadata):
    config = {"storage": {"files": [{"path": path, "contents": contents}]}}
    return {"metadata": {"name": name, **metadata}, "spec": {"config": config}}


def encoded(content):
    return {"source": f"data:text/plain;charset=utf-8;base64,{base64.b64encode(content).decode()}"}


@pytest.mark.parametrize(
    ("running", "wanted", "fault"),
    [
        ("4.20.2", "4.20.10", None),
        ("4.20.2", "4.21.0", None),
        ("4.21.0-okd-scos.ec.9", "4.21.0-okd-scos.1", None),
        ("4.15.0-0.okd-2024-03-10-010116", "4.16.0-okd-scos.1", None),
        ("4.22.0-okd-scos.7", "5.0.0-okd-scos.3", None),
        ("5.0.3", "5.1.0", None),
        ("4.20.10", "4.20.2", "cannot go back"),
        ("4.20.2", "4.22.0", "4.21 first"),
        ("4.22.1", "5.1.0", "5.0 first"),
        ("4.21.0-okd-scos.11", "5.0.0-okd-scos.3", "4.22 first"),
        ("4.14.1", "5.0.0", "4.15 first"),
        ("5.0.3", "6.0.0", "5.1 first"),
    ],
)
def test_steps(running, wanted, fault):
    found = upgrades.wrong_step(running, wanted)
    assert fault in found if fault else found is None


def test_upgradeable_holds_back_a_minor_release_alone():
    found = version(Upgradeable="an old API")
    assert upgrades.not_upgradeable(found, "4.20.3") is None
    assert "an old API" in upgrades.not_upgradeable(found, "4.21.0")


@pytest.mark.parametrize(("control_plane_size", "obstacles"), [(1, 0), (3, 1)])
def test_a_budget_matters_only_where_nodes_are_drained(control_plane_size, obstacles):
    budgets = [STUCK, STUCK | {"status": {"expectedPods": 0}}]
    assert len(list(upgrades.budget_obstacles(budgets, control_plane_size))) == obstacles


@pytest.mark.parametrize(
    ("completed", "wanted", "loses"),
    [
        ("4.19.0-okd-scos.19", "4.20.0-okd-scos.0", True),
        ("4.18.0-okd-scos.10", "4.19.0-okd-scos.0", False),
        ("4.20.0-okd-scos.0", "4.21.0-okd-scos.0", False),
        ("4.19.9", "4.20.2", False),
    ],
)
def test_only_okd_loses_runc_and_only_once(completed, wanted, loses):
    assert upgrades.loses_runc(completed, wanted) == loses


@pytest.mark.parametrize(
    "contents",
    [
        encoded(RUNC),
        {"source": f"data:,{quote(RUNC)}"},
        encoded(gzip.compress(RUNC)) | {"compression": "gzip"},
    ],
)
def test_a_pin_of_runc_is_found_however_it_is_encoded(contents):
    [blocker] = upgrades.runc_blockers([machine_config(contents)])
    assert blocker.endswith("okd-infra oc delete machineconfig pin")


def test_a_generated_pin_is_removed_by_its_owner():
    owners = [{"kind": "ContainerRuntimeConfig", "name": "mine"}]
    [blocker] = upgrades.runc_blockers([machine_config(encoded(RUNC), ownerReferences=owners)])
    assert blocker.endswith("okd-infra oc delete containerruntimeconfig mine")


def test_other_machine_configs_pin_nothing():
    configs = [
        machine_config(encoded(RUNC), name="rendered-worker-of-last-year"),
        machine_config(encoded(RUNC), path="/etc/motd"),
        machine_config(encoded(RUNC.replace(b"runc", b"crun"))),
        machine_config(encoded(RUNC.replace(b"default", b"# default"))),
        machine_config({}),
        {"metadata": {"name": "arguments"}, "spec": {"config": None, "kernelArguments": ["a"]}},
    ]
    assert list(upgrades.runc_blockers(configs)) == []


@pytest.mark.parametrize(
    ("said", "is_forced", "is_final"),
    [
        ("The update cannot be verified", False, True),
        ("The update cannot be verified", True, False),
        ("Preconditions failed", False, True),
        ("context deadline exceeded", False, False),
    ],
)
def test_only_a_refusal_that_another_try_cannot_change_is_final(said, is_forced, is_final):
    found = version(ReleaseAccepted=f'image="{IMAGE}" failure={said}')
    assert upgrades.refusal(found, IMAGE, is_forced=is_forced).is_final == is_final
    assert upgrades.refusal(found, IMAGE.replace("a", "b"), is_forced=is_forced) is None
