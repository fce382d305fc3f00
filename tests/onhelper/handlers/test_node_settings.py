"""The nodes' settings, against a real API server and the stand-in machine config operator.

The tests share one cluster, and each leaves it with the settings of its install.
"""

import base64
import json
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace
from urllib.parse import quote

import pytest
import yaml

from okd_infra.config.keys import new_private_key, public_half
from okd_infra.config.models import Secrets
from okd_infra.onhelper import paths
from okd_infra.onhelper.handlers import node_settings as handlers
from okd_infra.onhelper.host import notes
from okd_infra.onhelper.host.system import Failure
from okd_infra.onhelper.nodes import pools
from okd_infra.onhelper.protocol import SERVERS
from okd_infra.render import node_settings, serving
from okd_infra.render.credentials import Credentials
from okd_infra.state.key_material import KeyMaterial
from tests.onhelper.hollow_cluster import HollowCluster
from tests.stacks import plan_of
from tests.testbed import tools
from tests.testbed.okd.cluster import machine_config, rendering
from tests.testbed.okd.cluster.api import resource
from tests.testbed.okd.node import daemons
from tests.testbed.okd.node.guest import Addressing
from tests.testbed.waiting import wait_until

PRIVATE_KEY = new_private_key()
MATERIAL = KeyMaterial.generate(PRIVATE_KEY)
ADA, BOB, THEIRS = (public_half(new_private_key()) for _ in range(3))
NO_DRIFT = {"changed": [], "waiting": []}
OLD_CA, NEW_CA, THEIR_CA = (serving.authority(plan_of(), f"0{n}" * 64)[0] for n in range(3))
MASTERS = [f"control-plane-{number}" for number in (1, 2, 3)]
NODES = [*MASTERS, "app-1"]
LEDGER = "Secret", "okd-infra-node-settings", "kube-system"
INSTALLED = {
    "bootstrap": False,
    "loadBalancer.mode": "dns",
    "preflight.skip": ["registry"],
    "workers.app.count": 1,
    "cluster.installTimeout": "60s",
    "cluster.sshKeys": [ADA],
    "cluster.trustBundle": OLD_CA,
    "cluster.imageMirrors": [{"source": "quay.io/okd", "mirrors": ["old.test/okd"]}],
}
LOGINS = {"old.test": "ada:first"}
TWO_HELPERS, HELPERS = {"helper.count": 2}, ("192.168.7.10", "192.168.7.11")


def config(name, role="worker", **spec):
    return resource("MachineConfig", name, metadata={"labels": {rendering.ROLE: role}}, spec=spec)


def ignition(**sections):
    return {"ignition": {"version": "3.2.0"}, **sections}


MANIFESTS = [
    resource("Namespace", "mine"),
    resource("ConfigMap", "note", "mine", data={"a": "1", "b": "2"}),
]


def encoded(text):
    return base64.b64encode(text.encode()).decode()


def inputs(changes=(), logins=LOGINS, manifests=MANIFESTS):
    plan = plan_of(INSTALLED | dict(changes))
    plan = replace(plan, manifests={"all.yaml": yaml.safe_dump_all(manifests)})
    auths = {registry: {"auth": encoded(login)} for registry, login in logins.items()}
    secrets = Secrets.model_construct(
        ssh_private_key=PRIVATE_KEY, pull_secret=auths and json.dumps({"auths": auths})
    )
    return plan, Credentials.of(plan, secrets, MATERIAL)


def request(changes=(), named=None, **more):
    return node_settings.request(*inputs(changes, **more), named)


def update(changes=(), **more):
    return handlers.update(request(changes, **more))


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    plan, credentials = inputs()
    directory = tmp_path_factory.mktemp("cluster")
    with closing(HollowCluster(plan, directory, credentials=credentials)) as cluster:
        wait_until(lambda: cluster.is_installed, "the operators")
        yield cluster
        assert cluster.errors == []


@pytest.fixture
def cluster(running, helper, monkeypatch):
    (paths.TOOLS / "oc").symlink_to(tools.find("oc"))
    monkeypatch.setattr(pools, "_INTERVAL", 0.2)
    monkeypatch.setattr(pools, "_NOTICE_SECONDS", 5)
    monkeypatch.setattr(pools, "_DEGRADED_SECONDS", 0.5)
    monkeypatch.setattr(machine_config, "RENDER_SECONDS", 0.3)
    monkeypatch.setattr(machine_config, "API_GRACE_SECONDS", 0)
    monkeypatch.setattr(machine_config, "GUARD_SECONDS", 0)
    running.machine_config.events.clear()
    with running.as_helper():
        yield running
        update()
        assert handlers.drift(request()) == NO_DRIFT


def on_nodes(cluster, path):
    [text] = {cluster.machine_config.text_on(name, path) for name in NODES}
    return text


def keys_on_nodes(cluster):
    [keys] = {tuple(cluster.kubelets[name].keys) for name in NODES}
    return set("\n".join(keys).splitlines()) - {public_half(PRIVATE_KEY)}


def events(cluster, kind):
    return sorted(name for name, what in cluster.machine_config.events if what == kind)


def versions(cluster):
    kinds = "MachineConfig", "Proxy", "ImageDigestMirrorSet"
    found = [item for kind in kinds for item in cluster.api.list(kind)]
    for namespace in ("openshift-config", "mine"):
        found += cluster.api.list("Secret", namespace) + cluster.api.list("ConfigMap", namespace)
    return [item["metadata"]["resourceVersion"] for item in found]


def test_a_forgotten_edit_waits_until_it_is_named_and_an_unchanged_stack_writes_nothing(cluster):
    before = versions(cluster)
    forgotten = {"cluster.sshKeys": [], "cluster.proxy.https": "http://me:hunter2@proxy.test"}
    more = {"logins": {"new.test": "ada:hunter2"}, "manifests": [*MANIFESTS, config("50-new")]}
    for named in ([], ["cluster.proxy"]):
        waiting = update(forgotten, named=named, **more)["waiting"]
        assert {(each["setting"], each["disruption"]) for each in waiting} == {
            ("cluster.sshKeys", ""),
            ("pullSecret", ""),
            ("cluster.proxy", "reboot"),
            ("cluster.manifests", "reboot"),
        }
    assert "still has the login for old.test" in str(waiting) and "hunter2" not in str(waiting)
    found = handlers.drift(request(forgotten, named=[]))
    assert found["waiting"] and not found["changed"]
    handlers.repair(request(forgotten, named=[]))
    assert not cluster.api.get(*LEDGER)

    for is_known_to_helper in (True, False):
        notes.write(notes.IS_AS_INSTALLED, is_known_to_helper)
        assert update(named=[])["waiting"] == []
        cluster.api.delete(*LEDGER)
    assert versions(cluster) == before

    # What the install has written is ours, so a named edit removes it.
    update({"cluster.sshKeys": [BOB]}, named=["cluster.sshKeys"])
    assert keys_on_nodes(cluster) == {BOB}


def test_keys_logins_cas_and_mirrors_change_and_those_of_others_stay(cluster):
    api, of_config = cluster.api, "openshift-config"
    for name in ("99-master-ssh", "99-worker-ssh"):
        passwd = api.get("MachineConfig", name)["spec"]["config"]["passwd"]
        passwd["users"][0]["sshAuthorizedKeys"].append(THEIRS)
        api.patch("MachineConfig", name, {"spec": {"config": {"passwd": passwd}}})
    auths = {"old.test": {"auth": encoded(LOGINS["old.test"])}, "their.test": {"auth": "YTpi"}}
    data = {".dockerconfigjson": encoded(json.dumps({"auths": auths}))}
    api.patch("Secret", "pull-secret", {"data": data}, of_config)
    data = {"ca-bundle.crt": f"{OLD_CA}# theirs\n{THEIR_CA}"}
    api.patch("ConfigMap", "user-ca-bundle", {"data": data}, of_config)
    entries = [{"source": "quay.io/okd", "mirrors": ["old.test/okd", "their.test/okd"]}]
    api.patch(
        "ImageDigestMirrorSet", "image-digest-mirror", {"spec": {"imageDigestMirrors": entries}}
    )
    assert handlers.drift(request()) == NO_DRIFT

    def mirrors():
        return [name for _, name in rendering.mirrors_in(on_nodes(cluster, rendering.REGISTRIES))]

    both = [{"source": "quay.io/okd", "mirrors": ["new.test/okd", "old.test/okd"]}]
    changes = {
        "cluster.sshKeys": [BOB],
        "cluster.trustBundle": NEW_CA,
        "cluster.imageMirrors": both,
    }
    update(changes, logins={"new.test": "ada:second"})
    assert keys_on_nodes(cluster) == {BOB, THEIRS}
    assert [*json.loads(on_nodes(cluster, rendering.PULL_SECRET))["auths"]] == [
        "new.test",
        "their.test",
    ]
    assert on_nodes(cluster, rendering.CA_BUNDLE) == f"# theirs\n{THEIR_CA}{NEW_CA}"
    assert mirrors() == ["new.test/okd", "old.test/okd", "their.test/okd"]
    assert cluster.machine_config.events == []
    # No node ever had the new mirror without its login and its CA.
    for each in api.list("MachineConfig"):
        if each["metadata"]["name"].startswith("rendered-"):
            paths_on_node = rendering.REGISTRIES, rendering.PULL_SECRET, rendering.CA_BUNDLE
            registries, logins, cas = (rendering.text_of(each["spec"], p) for p in paths_on_node)
            assert "new.test" not in registries or ("new.test" in logins and NEW_CA in cas)

    update(
        {"cluster.sshKeys": [], "cluster.trustBundle": None, "cluster.imageMirrors": []}, logins={}
    )
    assert keys_on_nodes(cluster) == {THEIRS}
    assert {*json.loads(on_nodes(cluster, rendering.PULL_SECRET))["auths"]} == {
        "fake",
        "their.test",
    }
    assert on_nodes(cluster, rendering.CA_BUNDLE) == f"# theirs\n{THEIR_CA}"
    assert mirrors() == ["their.test/okd"]
    assert (events(cluster, "drain"), events(cluster, "reboot")) == (sorted(NODES), [])


def test_drift_is_named_and_repaired_and_another_edit_leaves_it_alone(cluster):
    cluster.api.delete("ConfigMap", "user-ca-bundle", "openshift-config")
    cluster.api.patch("ConfigMap", "note", {"data": {"a": "by hand"}}, "mine")
    update({"cluster.sshKeys": [ADA, BOB]})
    edited = request({"cluster.sshKeys": [ADA, BOB]})
    trust, note = handlers.drift(edited)["changed"]
    assert trust.startswith("cluster.trustBundle: ConfigMap user-ca-bundle lacks the CA ")
    assert note == "cluster.manifests: ConfigMap mine/note differs from its manifest"
    handlers.repair(edited)
    assert (handlers.drift(edited), on_nodes(cluster, rendering.CA_BUNDLE)) == (NO_DRIFT, OLD_CA)

    cluster.api.delete("Secret", "pull-secret", "openshift-config")
    assert handlers.drift(edited)["changed"] == [
        "pullSecret: Secret pull-secret lacks our login for old.test"
    ]
    handlers.repair(edited)
    assert handlers.drift(edited) == NO_DRIFT

    update({"cluster.trustBundle": None})
    assert cluster.api.get("Proxy", "cluster")["spec"]["trustedCA"] == {"name": ""}
    assert on_nodes(cluster, rendering.CA_BUNDLE) == ""


@pytest.mark.soak
def test_a_proxy_comes_changes_and_goes_with_one_reboot_each(cluster):
    cluster.api.patch("Proxy", "cluster", {"spec": {"readinessEndpoints": ["http://their.test"]}})
    for proxy, wanted in (
        (
            {"https": "http://p.test:3128", "noProxy": ["a.test"]},
            "HTTPS_PROXY=http://p.test:3128\n",
        ),
        ({"http": "http://q.test"}, "HTTP_PROXY=http://q.test\nNO_PROXY="),
        (None, ""),
    ):
        cluster.machine_config.events.clear()
        update({"cluster.proxy": proxy})
        assert (text := on_nodes(cluster, rendering.PROXY)).startswith(wanted)
        assert ("a.test" in text, bool(text)) == ("3128" in wanted, bool(proxy))
        assert events(cluster, "drain") == events(cluster, "reboot") == sorted(NODES)
    assert cluster.api.get("Proxy", "cluster")["spec"]["readinessEndpoints"]


def test_manifests_come_change_and_go_but_data_and_others_objects_stay(cluster):
    api = cluster.api
    api.create(resource("ConfigMap", "theirs", "default", data={"a": "1"}))
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    added = [
        resource("PersistentVolumeClaim", "data", "later", spec=claim),
        resource("Namespace", "later"),
        resource("ConfigMap", "note", "mine", data={"a": "3"}),
        resource("ConfigMap", "theirs", "default", data={"b": "2"}),
        config("50-arguments", kernelArguments=["quiet"]),
    ]
    update(manifests=added)
    assert api.get("ConfigMap", "note", "mine")["data"] == {"a": "3"}
    assert cluster.machine_config.spec_on("app-1")["kernelArguments"] == ["quiet"]
    assert events(cluster, "reboot") == ["app-1"]

    [warning] = update(manifests=[])["warnings"]
    assert warning == "ConfigMap default/theirs stays, because it was there before its manifest"
    assert cluster.machine_config.spec_on("app-1")["kernelArguments"] == []
    assert not api.get("ConfigMap", "note", "mine")
    for kept in (("PersistentVolumeClaim", "data", "later"), ("Namespace", "mine")):
        assert "deletionTimestamp" not in api.get(*kept)["metadata"]


def test_a_bad_manifest_is_refused_before_anything_is_written(cluster):
    before = versions(cluster)
    disks = config("50-disks", config=ignition(storage={"disks": [{"device": "/dev/sdb"}]}))
    typo = resource("ConfigMap", "typo", "mine", date={})
    for manifest, words in ((disks, "cannot change storage.disks"), (typo, "mine/typo .* applied")):
        with pytest.raises(Failure, match=words):
            update({"cluster.sshKeys": []}, manifests=[*MANIFESTS, manifest])
    assert versions(cluster) == before


@pytest.mark.soak
def test_a_pool_that_cannot_update_is_named_and_the_printed_fix_works(cluster):
    api, operator = cluster.api, cluster.machine_config
    changes = {"cluster.drainTimeout": "1s"}

    def fails(key, words):
        with pytest.raises(Failure, match=words):
            update(changes | {"cluster.sshKeys": [key]})

    def succeeds(key):
        update(changes | {"cluster.sshKeys": [key]})
        assert keys_on_nodes(cluster) - {THEIRS} == {key}

    api.create(config("50-link", config=ignition(storage={"links": [{"path": "/a"}]})))
    fails(BOB, "pool worker is degraded: RenderDegraded: .* links section contains changes")
    assert "an update has not finished" in handlers.drift(request())["waiting"][0]
    api.delete("MachineConfig", "50-link")
    succeeds(ADA)  # a revert

    operator.faults["app-1"] = "no space left"
    fails(BOB, 'pool worker is degraded: NodeDegraded: Node app-1 is reporting: "no space left"')
    operator.faults.clear()
    succeeds(BOB)

    api.patch("MachineConfigPool", "worker", {"spec": {"paused": True}})
    fails(ADA, "pool worker is paused")
    api.patch("MachineConfigPool", "worker", {"spec": {"paused": False}})
    succeeds(ADA)

    api.patch("Node", "app-1", {"spec": {"unschedulable": True}})
    fails(BOB, "pool worker updates no node while app-1 is cordoned")
    api.patch("Node", "app-1", {"spec": {"unschedulable": None}})
    succeeds(BOB)


@pytest.mark.soak
def test_our_time_servers_come_back_and_another_grant_of_a_removed_key_is_named(cluster):
    ours = cluster.machine_config.text_on("app-1", "/etc/chrony.conf")
    file = {"path": "/etc/chrony.conf", "contents": {"source": "data:,mine"}}
    passwd = {"users": [{"name": "core", "sshAuthorizedKeys": [ADA]}]}
    own = config("99-worker-chrony", config=ignition(storage={"files": [file]}, passwd=passwd))
    [warning] = update({"cluster.sshKeys": []}, manifests=[*MANIFESTS, own])["warnings"]
    assert "99-worker-chrony still authorizes a key" in warning
    assert cluster.machine_config.text_on("app-1", "/etc/chrony.conf") == "mine"
    update()
    assert cluster.machine_config.text_on("app-1", "/etc/chrony.conf") == ours


def update_servers(changes=(), named=None, *, have_changed=False, **more):
    given = inputs(changes, **more)
    return handlers.update(node_settings.request(*given, named, have_servers_changed=have_changed))


def servers_on(cluster, name):
    guest = SimpleNamespace(addressing=Addressing("", ""), record=SimpleNamespace())
    daemons.start(guest, cluster.machine_config.files_on(name))
    return guest.record.resolvers, guest.record.time_servers


@pytest.mark.soak
def test_a_second_helper_waits_until_it_is_named_and_then_waits_for_nothing_else(cluster):
    update()
    cluster.api.delete(*LEDGER)
    waiting = update_servers(TWO_HELPERS, named=[])["waiting"]
    assert {(each["setting"], each["disruption"]) for each in waiting} == {(SERVERS, "reboot")}
    assert cluster.machine_config.events == []

    outcome = update_servers(TWO_HELPERS | {"cluster.sshKeys": []}, [SERVERS], have_changed=True)
    assert {each["setting"] for each in outcome["waiting"]} == {"cluster.sshKeys"}
    assert (events(cluster, "reboot"), keys_on_nodes(cluster) - {THEIRS}) == (sorted(NODES), {ADA})
    assert {servers_on(cluster, name) for name in NODES} == {(HELPERS, HELPERS)}

    notes.write(notes.IS_AS_INSTALLED, True)
    update()  # a revert, of which the record knows nothing
    assert {servers_on(cluster, name) for name in NODES} == {(HELPERS[:1], HELPERS[:1])}


@pytest.mark.soak
def test_time_servers_of_the_user_stay_and_a_deleted_dns_config_is_drift(cluster):
    ours = cluster.api.get("MachineConfig", "99-worker-chrony")["spec"]
    text = on_nodes(cluster, daemons.CHRONY).replace("drift", "server 10.0.0.1 iburst\ndrift", 1)
    file = {"path": daemons.CHRONY, "contents": {"source": f"data:,{quote(text)}"}}
    theirs = {"config": {"storage": {"files": [file]}}}
    cluster.api.patch("MachineConfig", "99-worker-chrony", {"spec": theirs})
    [warning] = update_servers(TWO_HELPERS, have_changed=True)["warnings"]
    assert "99-worker-chrony, so its nodes keep their time servers" in warning
    assert servers_on(cluster, "app-1") == (HELPERS, (HELPERS[0], "10.0.0.1"))
    assert servers_on(cluster, MASTERS[0]) == (HELPERS, HELPERS)

    applied = node_settings.request(*inputs(TWO_HELPERS), have_servers_changed=True)
    cluster.api.delete("MachineConfig", "99-worker-okd-infra-dns")
    [line] = handlers.drift(applied)["changed"]
    assert line.endswith("99-worker-okd-infra-dns is missing")
    handlers.repair(applied)
    assert handlers.drift(applied) == NO_DRIFT
    cluster.api.patch("MachineConfig", "99-worker-chrony", {"spec": ours})
