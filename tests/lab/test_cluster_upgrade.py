"""One cluster's way from OKD 4.19 to 5.0. Each test goes on from the one before."""

import re
from urllib.parse import quote

import pytest

from tests.lab import recovery
from tests.lab.recovery import write, written
from tests.lab.support import Rehearsal
from tests.testbed.okd import update_services
from tests.testbed.okd.cluster.api import resource
from tests.testbed.okd.cluster.catalogs import MARKETPLACE

pytestmark = [pytest.mark.lab, pytest.mark.soak]
V4_19, V4_20, V4_21 = "4.19.0-okd-scos.19", "4.20.0-okd-scos.6", "4.21.0-okd-scos.11"
V4_22, V5_0 = "4.22.0-okd-scos.10", "5.0.0-okd-scos.3"
CHANGES = {
    "cluster.version": V4_19,
    "cluster.installTimeout": "5m",
    "workers.compute.count": 2,
    "addons.argo": {"operator": "gitops-operator", "catalog": "okderators"},
}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Rehearsal("minimal", tmp_path_factory.mktemp("lab"), CHANGES) as lab:
        lab.serve_addons()
        lab.up()
        lab.edit("bootstrap", False)
        lab.up()
        lab.okd.cluster.spread_etcd()
        yield lab


def spec(lab):
    return lab.okd.api.get("ClusterVersion", "version")["spec"]


def catalog_tag(lab):
    catalog = lab.okd.api.get("CatalogSource", "okderators", MARKETPLACE)
    return catalog["spec"]["image"].partition(":")[2]


def pin_runc(lab, role):
    """As release 4.17 did."""
    source = "data:," + quote('[crio.runtime]\n  default_runtime = "runc"\n')
    file = {
        "path": "/etc/crio/crio.conf.d/01-ctrcfg-defaultRuntime",
        "contents": {"source": source},
    }
    config = {"ignition": {"version": "3.4.0"}, "storage": {"files": [file]}}
    name = f"00-override-{role}-generated-crio-default-container-runtime"
    lab.okd.api.create(resource("MachineConfig", name, spec={"config": config}))


def test_all_that_is_in_the_way_is_named_and_no_flag_waives_what_would_break_nodes(lab):
    with lab.edited({"cluster.version": V5_0}):
        assert "upgrade to a release of 4.20 first" in lab.refused("upgrade", "--yes", "--force")
    recovery.publish(lab, V4_20)
    lab.okd.releases[V4_20]["risks"] = [update_services.risk("It eats disks.")]
    lab.run_pod("database", "compute-1", is_guarded=True)
    lab.okd.cluster.break_operator("dns", "a pod crashes")
    for role in ("master", "worker"):
        pin_runc(lab, role)
    output = lab.refused("upgrade", "--yes")
    for fault in ("runtime runc", "a pod crashes", "budget default/database", "It eats disks."):
        assert fault in output
    lab.okd.cluster.mend_operator("dns")
    flags = "--yes", "--force", "--ignore-obstacles", "--allow-not-recommended"
    fixes = re.findall("okd-infra (oc delete .*)", lab.refused("upgrade", *flags))
    assert len(fixes) == 2
    for fix in fixes:
        lab.say(*fix.split())
    assert lab.okd.cluster.versions.requests == []


def test_a_dry_run_and_a_no_change_nothing(lab):
    before = spec(lab), lab.state(), sorted(lab.project.directory.iterdir())
    flags = "--ignore-obstacles", "--allow-not-recommended"
    output = lab.say("upgrade", "--dry-run", *flags)
    for part in ("budget default/database", "It eats disks.", "channel to stable-4.20 of https"):
        assert part in output
    assert "nothing was changed" in lab.say("upgrade", *flags, typed="n\n", check=False)
    assert "add --yes" in lab.refused("upgrade", *flags)
    assert (spec(lab), lab.state(), sorted(lab.project.directory.iterdir())) == before


def test_an_upgrade_applies_no_other_edit_and_the_catalog_waits_for_it(lab):
    release = lab.okd.releases[V4_20]
    release["signed"] = {"amd64"}
    with lab.edited({"workers.compute.count": 1}), lab.no_vm_touched():
        with lab.okd.hold("upgrade"):
            run = lab.start_verb("upgrade", "-y", "--ignore-obstacles", "--allow-not-recommended")
            run.wait_for(f"Working towards {V4_20}", 600)
            assert catalog_tag(lab) == "4.19"
        output = run.finish()
    assert run.returncode == 0, output
    assert lab.okd.cluster.versions.desired["image"] == release["amd64"]
    assert (spec(lab)["upstream"], spec(lab)["channel"]) == (update_services.OKD, "stable-4.20")
    assert (lab.status()["version"], catalog_tag(lab)) == (V4_20, "4.20")
    assert "compute-2" in lab.ready_nodes()
    old, _new = re.findall(r"Wrote (okd-backup\S+),", output)
    assert "a restore cannot undo an upgrade" in lab.refused("restore", old, "--yes")
    lab.okd.api.delete("PodDisruptionBudget", "database", "default")


def test_only_force_takes_an_unsigned_release_and_new_workers_follow_it(lab):
    recovery.publish(lab, V4_21)
    lab.okd.releases[V4_21]["signed"] = set()
    assert "--force upgrades without that proof" in lab.refused("upgrade", "--yes")
    assert ("desiredUpdate" in spec(lab), spec(lab)["channel"]) == (False, "stable-4.20")
    lab.say("upgrade", "--yes", "--force")
    lab.edit("workers.late", {"count": 1, "firstIp": "192.168.40.90"})
    lab.edit("backup", {"schedule": "daily", "keep": 1})
    assert "only updates oc" not in lab.up()
    assert lab.node("late-1").build != lab.node("compute-1").build


def test_an_upgrade_ends_with_a_backup_that_restores_and_a_repeat_adds_none(lab):
    write(lab, "before")
    recovery.publish(lab, V4_22)
    lab.okd.releases[V4_22]["is_listed"] = False
    assert "lists no upgrade" in lab.refused("upgrade", "--yes")
    assert "has no tag 4.22 yet" in lab.say("upgrade", "--yes", "--allow-not-recommended")
    assert catalog_tag(lab) == "4.21"
    listed = lab.say("backup", "--list")
    assert len(listed.splitlines()) == 2
    assert "has already accepted" in lab.say("upgrade")
    assert lab.say("backup", "--list") == listed
    write(lab, "after")
    lab.okd.api.patch("Node", "compute-1", {"spec": {"unschedulable": True}})
    assert "compute-1 stays cordoned" in lab.say("restart", "compute-1")
    lab.say("oc", "adm", "uncordon", "compute-1")
    lab.say("restore", "latest", "--yes")
    assert written(lab) == {"before"}


def test_the_last_release_of_4_leads_to_5_0_with_no_flag(lab):
    lab.okd.releases[V4_22]["is_listed"] = True
    recovery.publish(lab, V5_0)
    lab.say("upgrade", typed="y\n")
    assert lab.okd.cluster.versions.desired["image"] == lab.okd.releases[V5_0]["announced"]
    assert (spec(lab)["channel"], catalog_tag(lab)) == ("stable-5.0", "5.0")
    lab.up("--expect-no-changes")
