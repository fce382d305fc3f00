"""Drift of the add-ons' objects, on the real API server with the real oc and helm."""

import base64
import json
import os

import pytest

from okd_infra.onhelper.addons import drift, installing
from okd_infra.onhelper.host.system import Failure
from tests.onhelper.addons.bed import claim, config_map, custom, definition
from tests.onhelper.addons.test_applying import job
from tests.onhelper.addons.test_released import up_with_0_2_0  # noqa: F401
from tests.testbed.okd.cluster.api import resource
from tests.testbed.okd.cluster.resources import pod_template


def found(bed, *names):
    result = drift.find(bed.client, {name: f"addons.{name}" for name in names})
    assert result["unknown"] == []
    return {each["object"]: (each["message"], each["fix"]) for each in result["differences"]}


def patch(bed, what, change, *options):
    bed.plane.oc("patch", *what.split(), "--patch", json.dumps(change), *options)


def deployment(name, env=("A",)):
    spec = pod_template(name) | {"replicas": 0}
    container = spec["template"]["spec"]["containers"][0]
    container["env"] = [{"name": each, "value": "ours"} for each in env]
    container["resources"] = {"requests": {"cpu": "1000m"}}  # the server stores it as 1
    return resource("Deployment", name, spec=spec)


def test_ours_is_put_back_and_what_others_have_added_stays(bed, operators):
    bed.secrets["db"] = "hunter2"
    secret = resource("Secret", "db", stringData={"password": "${secret:db}", "made-later": ""})
    own = secret, deployment("web"), deployment("twice", "AA"), custom("db"), job("once")
    of_chart = config_map("theme", colour="red"), config_map("lenient", a="1") | {"typo": 1}
    bed.up(shop=bed.chart("shop", *of_chart) | bed.folder("a", *own))
    container = deployment("web")["spec"]["template"]["spec"]["containers"][0]["name"]

    def set_variable(name, value):
        pod = {"containers": [{"name": container, "env": [{"name": name, "value": value}]}]}
        patch(bed, "deployment web -n shop", {"spec": {"template": {"spec": pod}}})

    set_variable("THEIRS", "stays")
    patch(bed, "secret db -n shop", {"stringData": {"made-later": "key", "theirs": "stays"}})
    scaler = "--subresource=scale", "--type=merge", "--field-manager=kube-controller-manager"
    patch(bed, "deployment web -n shop", {"spec": {"replicas": 2}}, *scaler)
    bed.plane.oc("delete", "job", "once", "-n", "shop")
    assert found(bed, "shop") == {}

    set_variable("A", "changed")
    patch(bed, "secret db -n shop", {"stringData": {"password": "swordfish"}})
    patch(bed, "configmap lenient -n shop", {"data": {"a": "2"}})
    bed.plane.oc("delete", "configmap/theme", "database/db", "-n", "shop")
    assert {name: message for name, (message, _) in found(bed, "shop").items()} == {
        "ConfigMap shop/theme": "was deleted",
        "ConfigMap shop/lenient": "was changed at data.a",
        "Secret shop/db": "was changed at data.password",
        "Deployment shop/web": "was changed at spec.template.spec.containers[0].env[1].value",
        "Database shop/db": "was deleted",
    }
    assert not bed.live(custom("db"), "shop")

    drift.repair(bed.client)
    assert found(bed, "shop") == {}
    data = {k: base64.b64decode(v) for k, v in bed.live(secret, "shop")["data"].items()}
    assert data == {"password": b"hunter2", "made-later": b"key", "theirs": b"stays"}
    spec = bed.live(deployment("web"), "shop")["spec"]
    env = {e["name"]: e["value"] for e in spec["template"]["spec"]["containers"][0]["env"]}
    assert (spec["replicas"], env) == (2, {"A": "ours", "THEIRS": "stays"})
    assert operators.ran.count("once") == 1

    # Helm takes the new object as its own, and it is pruned like the old one.
    bed.up(shop=bed.chart("shop", config_map("theme", colour="blue")))
    assert bed.live(config_map("theme"), "shop")["data"] == {"colour": "blue"}
    bed.up()
    assert not bed.live(config_map("theme"), "shop")
    assert not bed.api.get("Secret", "applied.shop.0000", "okd-infra")


def test_an_object_that_two_add_ons_set_is_no_drift_and_a_large_one_is_kept(bed):
    noise = {f"n{n}": base64.b64encode(os.urandom(500_000)).decode() for n in range(2)}
    large = [config_map(name, text=text) for name, text in noise.items()]
    first = bed.folder("a", config_map("both", "default", v="1"), *large)
    second = bed.folder("b", config_map("both", "default", v="2")) | {"after": ["first"]}
    bed.up(first=first, second=second)
    assert found(bed, "first", "second") == {}
    bed.api.delete("ConfigMap", "n1", "first")
    drift.repair(bed.client)
    assert bed.live(large[1], "first")["data"] == {"text": noise["n1"]}
    assert bed.live(config_map("both", "default"))["data"] == {"v": "2"}


def test_what_a_repair_cannot_put_back_has_a_fix_that_works(bed, monkeypatch):
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole"}
    ours, theirs = (resource("ClusterRoleBinding", "b", roleRef=role | {"name": n}) for n in "xy")
    addon = bed.folder("a", ours, claim("data", finalizers=["lab.example/held"]))
    bed.up(fixed=addon)
    bed.api.delete("ClusterRoleBinding", "b")
    uid = bed.api.create(theirs)["metadata"]["uid"]
    drift.repair(bed.client)
    assert bed.live(ours)["metadata"]["uid"] == uid
    assert found(bed)["ClusterRoleBinding b"][1] == "delete it, and run okd-infra repair"
    bed.api.delete("ClusterRoleBinding", "b")

    bed.api.delete("PersistentVolumeClaim", "data", "fixed")
    monkeypatch.setattr(drift, "_REPAIR_SECONDS", 1)
    with pytest.raises(Failure, match="fixed/data: it is still being deleted"):
        drift.repair(bed.client)
    assert bed.live(ours)["roleRef"]["name"] == "x"
    patch(bed, "pvc data -n fixed", {"metadata": {"finalizers": None}}, "--type=merge")
    assert found(bed) == {"PersistentVolumeClaim fixed/data": ("was deleted, with its data", "")}
    drift.repair(bed.client)

    for lost in ("applied.fixed.0000", "addon-fixed"):
        bed.api.delete("Secret", lost, "okd-infra")
        [(_, fix)] = found(bed, "fixed").values()
        assert "edit any add-on" in fix
        bed.up(fixed=addon, other=bed.folder("b", config_map("other", lost=lost)))
        assert found(bed, "fixed") == {}


def test_a_deleted_kind_returns_with_its_objects(bed):
    bed.up(kinds=bed.folder("a", definition("Cache"), custom("c", "Cache")))
    bed.plane.oc("delete", "crd", "caches.db.example")
    assert len(found(bed, "kinds")) == 2
    drift.repair(bed.client)
    assert bed.live(custom("c", "Cache"), "kinds")


def test_a_chart_of_0_2_0_is_recorded_without_an_upgrade(bed, up_with_0_2_0):  # noqa: F811
    request = bed.request({"old": bed.chart("old", config_map("a", v="1"), deployment("web"))})
    up_with_0_2_0(request)
    bed.api.delete("Deployment", "web", "old")
    fix = "run pulumi up, and then okd-infra repair"
    assert found(bed, "old") == {"Deployment old/web": ("was deleted", fix)}
    installing.converge(bed.client, request)
    drift.repair(bed.client)
    assert bed.live(deployment("web"), "old")
    assert json.loads(bed.helm("status", "old", "--namespace=old", "--output=json"))["version"] == 1
