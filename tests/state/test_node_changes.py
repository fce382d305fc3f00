"""What the preview says of an edit of the nodes' settings, and which edits it refuses."""

import json
from dataclasses import replace

import pytest
import yaml

from okd_infra.config.declarations import settings_with
from okd_infra.config.models import Secrets
from okd_infra.config.on_change import Rule
from okd_infra.render import node_settings, serving
from okd_infra.render.credentials import Credentials
from okd_infra.state import edits, node_edits
from okd_infra.state.changes import Impact, changes
from tests.stacks import plan_of
from tests.state.test_changes import said
from tests.state.test_edits import COMPARED, KEY, PRIVATE_KEY, edited, recorded
from tests.testbed.okd.cluster.api import resource
from tests.testbed.okd.cluster.rendering import ROLE

MASTERS = ("control-plane-1", "control-plane-2", "control-plane-3")
ALL = (*MASTERS, "a-1")
BASE = {"workers.a.count": 1, "helper.disk": "200GiB"}  # which the image cache would grow
CA = serving.authority(plan_of(), "00" * 64)[0]
MIRROR = {"source": "quay.io/okd", "mirrors": ["m.test/okd"]}
# A value for each setting, and what adding and removing it does to the nodes.
VALUES = {
    "cluster.sshKeys": ([KEY], Impact.NONE, Impact.NONE),
    "cluster.trustBundle": (CA, Impact.NONE, Impact.NONE),
    "cluster.imageMirrors": ([MIRROR], Impact.NONE, Impact.DRAIN),
    "cluster.proxy": ({"https": "http://proxy.test"}, Impact.REBOOT, Impact.REBOOT),
    "helper.imageCache": (True, Impact.NONE, Impact.DRAIN),
}


def only_change(before, after):
    record = recorded(plan_of(BASE | before))
    [change] = changes(record, plan := edited(record, BASE | after))
    assert edits.review(plan, KEY, record) == []
    return change


def test_every_setting_of_the_nodes_is_tested_here_and_reaches_the_helper():
    declared = {key for key, _, _ in settings_with(plan_of().settings, Rule.NODES)}
    tested = {*VALUES, "cluster.manifests", "cluster.offline"}
    assert declared == tested == node_edits.PARTS_OF.keys() - {"pullSecret"}

    def parts(given):
        return node_settings.request(plan := plan_of(given), Credentials.placeholders(plan))[
            "parts"
        ]

    for key, (value, _, _) in VALUES.items():
        changed = [name for name, part in parts({key: value}).items() if part != parts({})[name]]
        assert changed == node_edits.PARTS_OF[key]


@pytest.mark.parametrize("key", VALUES)
def test_the_nodes_that_drain_or_reboot_are_named(key):
    value, *impacts = VALUES[key]
    for plans, impact in zip((({}, {key: value}), ({key: value}, {})), impacts, strict=True):
        change = only_change(*plans)
        assert (change.impact, change.machines) == (impact, ALL if impact > Impact.NONE else ())
        assert ("No node drains or reboots." in change.effects) == (impact is Impact.NONE)


def test_the_release_and_the_shape_decide_too():
    cache = {"helper.imageCache": True}
    # A mirror of a parent takes the place of the cache's.
    assert only_change(cache, cache | {"cluster.imageMirrors": [MIRROR]}).impact is Impact.DRAIN
    old = {"cluster.distribution": "openshift", "cluster.version": "4.14.9"}
    assert only_change(old, old | {"cluster.trustBundle": CA}).impact is Impact.REBOOT
    alone = {"controlPlane.count": 1}
    assert only_change(alone | cache, alone).impact is Impact.NONE
    change = only_change(alone, alone | {"cluster.proxy.http": "http://proxy.test"})
    assert "with no drain. The API is down meanwhile." in change.effects[-1]

    record = recorded(plan_of(old | cache))
    found = changes(record, edited(record, old | cache | {"cluster.version": "5.0.1"}))
    assert (found[-1].setting, found[-1].impact) == ("helper.imageCache", Impact.DRAIN)


def config(role="worker", name="50-mine", **sections):
    spec = {"config": {"ignition": {"version": "3.2.0"}, **sections}}
    return resource("MachineConfig", name, metadata={"labels": {ROLE: role}}, spec=spec)


def with_objects(plan, *objects):
    return replace(plan, manifests={"a.yaml": yaml.safe_dump_all(objects)} if objects else {})


FILES, DISKS = {"files": [{"path": "/etc/a"}]}, {"disks": [{"device": "/dev/sdb"}]}
CORE = {"users": [{"name": "core", "sshAuthorizedKeys": [KEY]}]}
PULL_SECRET = resource("Secret", "pull-secret", "openshift-config")


@pytest.mark.parametrize(
    ("before", "after", "impact", "machines", "words"),
    [
        ([], [config(storage=FILES)], Impact.REBOOT, ("a-1",), "Drains and reboots a-1,"),
        ([config("master", storage=FILES)], [], Impact.REBOOT, MASTERS, "Deletes MachineConfig"),
        ([config(storage=FILES)], [config("master", storage=FILES)], Impact.REBOOT, ALL, "Updates"),
        ([config(storage=DISKS)], [config(storage=DISKS, passwd=CORE)], Impact.NONE, (), "No node"),
        ([resource("ImageTagMirrorSet", "m")], [], Impact.DELETION, ALL, "Drains control-plane-1"),
        ([resource("Namespace", "n")], [], Impact.NONE, (), "Keeps Namespace n: it may hold data"),
        ([resource("Secret", "s", "kube-system")], [], Impact.NONE, (), "the cluster may need it"),
        ([config(name="99-worker-chrony", storage=FILES)], [], Impact.REBOOT, ("a-1",), "back"),
        ([], [config(storage=DISKS)], Impact.REFUSED, (), "changes storage.disks"),
        ([config(storage=DISKS)], [], Impact.REFUSED, (), "changes storage.disks"),
        ([], [config(passwd={"users": [{"name": "ada"}]})], Impact.REFUSED, (), "passwd.users"),
        ([], [resource("Scheduler", "cluster")], Impact.REFUSED, (), "the installer's own"),
        ([PULL_SECRET], [], Impact.REFUSED, (), "the installer's own"),
    ],
)
def test_an_edit_of_the_manifests(before, after, impact, machines, words):
    record = recorded(with_objects(plan_of(BASE), *before))
    [change] = changes(record, plan := with_objects(edited(record, BASE), *after))
    assert (change.impact, change.machines) == (impact, machines)
    assert words in said([change])
    refusals = [problem.message for problem in edits.review(plan, KEY, record)]
    assert [words in each for each in refusals] == [True] * (impact is Impact.REFUSED)


@pytest.mark.parametrize("verb", ["Applies", "Deletes"])
def test_going_offline_or_online_drains_every_node_for_the_tag_mirrors(verb):
    online = BASE | {"cluster.downloadMirror": "http://files.test"}
    offline = online | {"cluster.offline.registry": "m.test/okd"}
    before, after = (online, offline) if verb == "Applies" else (offline, online)
    record = recorded(plan_of(before))
    found = changes(record, plan := edited(record, after))
    assert edits.review(plan, KEY, record) == []
    assert [(each.setting, each.machines) for each in found] == [
        ("cluster.offline", ALL),
        ("cluster.manifests", ALL),
    ]
    assert f"{verb} ImageTagMirrorSet okd-infra-offline" in said(found)
    assert "No node drains" not in said(found)


def test_a_new_manifest_must_pass_the_installers_rules():
    record = recorded(plan_of())
    plan = with_objects(edited(record, ""), resource("ConfigMap", "a"))
    assert "has no namespace" in edits.review(plan, KEY, record)[0].message


def test_a_setting_whose_object_a_manifest_replaces_cannot_change():
    plan, secrets = with_objects(plan_of(), PULL_SECRET), Secrets(sshPrivateKey=PRIVATE_KEY)
    record = recorded(plan, secrets=secrets)
    assert "pullSecret" not in node_settings.request(plan, Credentials.placeholders(plan))["parts"]
    login = json.dumps({"auths": {"a.test": {"auth": "YTpi"}}})
    [problem] = edits.review(
        plan, KEY, record, Secrets(sshPrivateKey=PRIVATE_KEY, pullSecret=login)
    )
    assert (problem.key, problem.is_warning) == ("pullSecret", False)


def test_an_earlier_releases_edits_are_applied_only_after_a_list_has_named_them():
    secrets, keys = Secrets(sshPrivateKey=PRIVATE_KEY), {"cluster.sshKeys": [KEY]}
    old = recorded(plan := plan_of(BASE), outcome=None)
    assert node_edits.named(old, plan, secrets) == []
    assert node_edits.named(old, plan_of(BASE | keys), secrets) == ["cluster.sshKeys"]
    assert recorded(plan, old, outcome=COMPARED | {"is_compared": False}).nodes is None

    # With nothing found, the next request is the same one, until an edit.
    clean = recorded(plan, old, named=[])
    assert (node_edits.named(clean, plan, secrets), changes(clean, plan)) == ([], [])
    assert node_edits.named(clean, plan_of(BASE | keys), secrets) is None

    found = [{"setting": "cluster.proxy", "text": "It differs", "disruption": "reboot"}]
    waiting = recorded(plan, old, named=[], outcome=COMPARED | {"waiting": found})
    assert node_edits.named(waiting, plan, secrets) is None
    [change] = changes(waiting, plan)
    assert (change.setting, change.impact, change.machines) == ("cluster.proxy", Impact.REBOOT, ALL)
    assert changes(recorded(plan, waiting).with_folders_of(waiting), plan) == [change]
    assert changes(waiting.with_folders_of(clean), plan) == [change]  # found by a restore


def test_manifests_that_an_earlier_release_installed_change_only_after_one_update():
    first = with_objects(plan_of(), config())
    old = recorded(first, outcome=None)
    plan = with_objects(edited(old, ""))
    assert "set them back and run pulumi up" in edits.review(plan, KEY, old)[0].fix
    assert edits.review(plan, KEY, recorded(first, old)) == []
