"""What an edit of the add-ons deletes, on the real API server with its garbage collector."""

import pytest

from okd_infra.onhelper.addons import inventory
from okd_infra.onhelper.addons.discovery import Discovery
from okd_infra.onhelper.host.system import Failure
from tests.onhelper.addons.bed import (
    CLAIM_SPEC,
    FINALIZER,
    await_gone,
    claim,
    config_map,
    custom,
    definition,
    owned_by,
    subscription,
)
from tests.testbed.okd.cluster.api import resource
from tests.testbed.okd.cluster.resources import pod_template
from tests.testbed.waiting import wait_until

CONSENT = {"deleteData": True}


def uid(found):
    return found["metadata"]["uid"]


def with_its_claim(bed, namespace):
    """As the database's operator would."""
    owners = owned_by(bed.live(custom("db"), namespace))
    return bed.api.create(claim("db-1", namespace, ownerReferences=owners))


def test_another_api_version_is_the_same_object(bed):
    bed.up(version=bed.folder("a", custom("db")))
    before, its_claim = bed.live(custom("db"), "version"), with_its_claim(bed, "version")
    bed.up(version=bed.folder("a", custom("db", version="v2")) | CONSENT)
    assert uid(bed.live(custom("db"), "version")) == uid(before)
    assert bed.live(its_claim)


def test_a_custom_resource_and_its_claim_go_only_by_the_printed_fix(bed, capsys):
    bed.up(shop=bed.folder("a", custom("db"), config_map("settings")))
    its_claim = with_its_claim(bed, "shop")
    bed.up()
    assert bed.live(custom("db"), "shop") and bed.live(its_claim) and bed.has_namespace("shop")
    assert not bed.live(config_map("settings"), "shop")
    said = capsys.readouterr().err
    assert "Database shop/db stays, as it may hold data" in said
    assert "set addons.shop.deleteData to true" in said

    bed.up(shop=CONSENT)
    await_gone(bed, its_claim)
    assert not bed.live(custom("db"), "shop")
    bed.up()
    assert not bed.has_namespace("shop")
    assert inventory.load(Discovery(bed.client)) == {}


def test_a_stateless_object_stays_if_it_owns_data(bed):
    bed.up(owner=bed.folder("a", config_map("anchor"), config_map("other")))
    owners = owned_by(bed.live(config_map("anchor"), "owner"))
    between = bed.api.create(resource("Secret", "s", "owner", metadata={"ownerReferences": owners}))
    its_claim = bed.api.create(claim("deep", "owner", ownerReferences=owned_by(between)))
    bed.up()
    assert bed.live(config_map("anchor"), "owner") and bed.live(its_claim)
    assert not bed.live(config_map("other"), "owner")


@pytest.mark.parametrize("whose", ["theirs", "ours"])
def test_a_namespace_stays_for_what_is_not_its_addons_even_with_consent(bed, whose):
    service = resource("Service", "web", whose, spec={"ports": [{"port": 80}]})
    others = {"guest": bed.folder("b", service)} if whose == "ours" else {}
    bed.up(**{whose: bed.folder("a", config_map("a")) | CONSENT}, **others)
    if not others:
        bed.api.create(service)
    bed.up(**others)
    assert bed.has_namespace(whose) and bed.live(service)
    assert not bed.live(config_map("a"), whose)
    bed.up()
    assert bed.has_namespace(whose) is (whose == "theirs")


def test_what_was_there_before_only_loses_our_fields(bed):
    bed.api.create(resource("Namespace", "before"))
    bed.api.create(config_map("shared", "before", theirs="1"))
    bed.up(before=bed.folder("a", config_map("shared", ours="2")) | CONSENT)
    bed.up()
    assert bed.live(config_map("shared"), "before")["data"] == {"theirs": "1"}


def test_a_crd_stays_for_a_users_resource_and_a_pinned_object_stays(bed):
    pinned = config_map("pinned")
    pinned["metadata"]["annotations"] = {"argocd.argoproj.io/sync-options": "A=b,Prune=false"}
    bed.up(kinds=bed.folder("a", definition("Cache"), definition("Queue"), pinned) | CONSENT)
    bed.client.call("POST", "/apis/db.example/v1/namespaces/default/caches", custom("c", "Cache"))
    bed.up()
    assert bed.live(custom("c", "Cache"), "default") and bed.live(pinned, "kinds")
    assert not bed.live(definition("Queue"))


def test_a_secret_that_the_application_has_filled_is_data(bed):
    bed.up(vault=bed.folder("a", empty := resource("Secret", "keys")))
    bed.api.patch("Secret", "keys", {"data": {"root": "a2V5"}}, "vault")
    bed.up()
    assert bed.live(empty, "vault")


def test_a_stateful_sets_claims_outlast_it_until_there_is_consent(bed):
    spec = pod_template("db") | {"replicas": 0, "serviceName": "db"}
    spec["volumeClaimTemplates"] = [{"metadata": {"name": "data"}, "spec": CLAIM_SPEC}]
    stateful = {"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "db"}}
    bed.up(sets=bed.folder("a", stateful | {"spec": spec}))
    its_claim = bed.api.create(claim("data-db-0", "sets"))
    users = bed.api.create(claim("data-db-copy", "sets"))
    bed.up()
    assert bed.live(its_claim) and not bed.live(stateful, "sets")
    bed.up(sets=bed.folder("a", stateful | {"spec": spec}) | CONSENT)
    assert bed.live(its_claim)
    bed.up()
    assert bed.live(users) and not bed.live(its_claim)


def test_an_operator_stays_with_its_resource_and_goes_after_its_finalizer(bed, operators, capsys):
    operators.packages["ceph"] = [definition("Pool")]
    pool, group = custom("pool", "Pool", finalizers=[FINALIZER]), resource("OperatorGroup", "g")
    operator = subscription("ceph"), group, resource("ClusterServiceVersion", "ceph.v1")
    bed.up(ceph=bed.folder("a", pool, *operator[:2]))
    bed.up()
    assert all(bed.live(each, "ceph") for each in (pool, *operator))
    capsys.readouterr()
    bed.up(ceph=CONSENT)
    deleted = [
        line.split()[1] for line in capsys.readouterr().err.splitlines() if "deleted" in line
    ]
    assert deleted == [
        "Pool",
        "Subscription",
        "ClusterServiceVersion",
        "OperatorGroup",
        "Namespace",
    ]


def test_a_finalizer_that_never_runs_is_named_and_awaited_again(bed):
    stuck = custom("stuck", finalizers=[FINALIZER])
    bed.up(stuck=bed.folder("a", stuck) | CONSENT | {"timeout": "1s"})
    with pytest.raises(Failure, match=f"Database stuck/stuck still exists, .* {FINALIZER}"):
        bed.up()
    assert bed.has_namespace("stuck")
    path = "/apis/db.example/v1/namespaces/stuck/databases/stuck"
    bed.client.patch(path, {"metadata": {"finalizers": None}})
    bed.up()
    assert not bed.has_namespace("stuck")


def test_a_dropped_key_of_string_data_goes(bed):
    for texts in ({"a": "1", "b": "2"}, {"a": "1"}):
        bed.up(keys=bed.folder("a", secret := resource("Secret", "s", stringData=texts)))
    assert bed.live(secret, "keys")["data"] == {"a": "MQ=="}


@pytest.mark.parametrize("second", ["folder", "chart"])
@pytest.mark.parametrize("first", ["folder", "chart"])
def test_an_object_that_moves_is_kept_and_loses_a_dropped_field(bed, first, second):
    space = {"namespace": f"{first}-to-{second}", **CONSENT}
    objects = config_map("moves", kept="1", dropped="2"), claim("data")
    bed.up(old=getattr(bed, first)("a", *objects) | space)
    before = [uid(bed.live(each, space["namespace"])) for each in objects]
    bed.up(new=getattr(bed, second)("b", config_map("moves", kept="1"), claim("data")) | space)
    assert [uid(bed.live(each, space["namespace"])) for each in objects] == before
    assert bed.live(objects[0], space["namespace"])["data"] == {"kept": "1"}
    bed.up()
    assert not bed.has_namespace(space["namespace"])


def test_a_shared_object_is_as_the_remaining_addon_has_it(bed):
    stays = bed.folder("a", config_map("both", "default", colour="red"))
    bed.up(stays=stays)
    bed.up(stays=stays, goes=bed.folder("b", config_map("both", "default", colour="blue", b="1")))
    bed.up(stays=stays)
    assert bed.live(config_map("both", "default"))["data"] == {"colour": "red"}


def test_a_chart_deletes_no_data_in_an_upgrade_or_a_removal(bed):
    bed.up(wiki=bed.chart("wiki", claim("pages"), custom("db"), config_map("a"), config_map("b")))
    bed.up(wiki=bed.chart("wiki", custom("db", version="v2"), config_map("b")))
    assert bed.live(claim("pages"), "wiki") and not bed.live(config_map("a"), "wiki")
    bed.up()
    assert bed.live(claim("pages"), "wiki") and bed.live(custom("db"), "wiki")
    assert not bed.live(config_map("b"), "wiki")
    assert bed.api.list("Secret", "wiki") == []


def test_a_crd_that_moves_into_a_charts_own_folder_of_them_stays(bed):
    bed.up(moved=bed.folder("a", crd := definition("Topic")) | CONSENT)
    before = bed.live(crd)
    bed.up(moved=bed.chart("moved", config_map("a"), crds=[crd]) | CONSENT)
    assert (uid(bed.live(crd)), bed.live(crd)["spec"]) == (uid(before), before["spec"])


def test_a_release_of_the_users_is_left_whole(bed):
    addon = bed.chart("theirs", config_map("a"))
    bed.api.create(resource("Namespace", "helmed"))
    bed.helm("install", "helmed", addon["chart"], "--namespace=helmed")
    bed.up(helmed=addon | CONSENT)
    bed.up()
    assert bed.live(config_map("a"), "helmed")
    assert "deployed" in bed.helm("status", "helmed", "--namespace=helmed")


def test_a_chart_takes_no_object_of_the_users(bed):
    bed.api.create(theirs := config_map("theirs", "default", a="1"))
    with pytest.raises(Failure, match="cannot be imported"):
        bed.up(greedy=bed.chart("greedy", config_map("theirs", "default", a="2")) | CONSENT)
    bed.up()
    assert bed.live(theirs)["data"] == {"a": "1"}


@pytest.mark.parametrize("form", ["folder", "chart"])
def test_a_rename_that_would_start_with_an_empty_claim_is_refused(bed, form):
    addon, old, new = getattr(bed, form)("app", claim("data")) | CONSENT, f"{form}-1", f"{form}-2"
    bed.up(**{old: addon})
    with pytest.raises(Failure, match=f"without the data of PersistentVolumeClaim {old}/data"):
        bed.up(**{new: addon})
    assert not bed.has_namespace(new)
    bed.up(**{old: addon} if form == "chart" else {new: addon | {"namespace": old}})
    assert bed.live(claim("data"), old)


def test_nothing_is_pruned_in_an_update_that_fails(bed):
    good = bed.folder("a", config_map("moves", "default"))
    bed.up(source=good)
    with pytest.raises(Failure):
        bed.up(target=bed.folder("b", config_map("moves", "default") | {"dta": {}}))
    assert bed.live(config_map("moves", "default"))


def test_a_namespace_stays_while_an_api_cannot_be_listed(bed, capsys):
    bed.up(blind=bed.folder("a", config_map("a")))
    service = {"name": "gone", "namespace": "default"}
    spec = {"group": "down.example", "version": "v1", "service": service}
    spec |= {"groupPriorityMinimum": 1, "versionPriority": 1}
    bed.api.create(resource("APIService", "v1.down.example", spec=spec))
    try:
        wait_until(lambda: "down.example" in Discovery(bed.client).groups(), "its discovery")
        bed.up()
    finally:
        bed.api.delete("APIService", "v1.down.example")
    assert bed.has_namespace("blind") and not bed.live(config_map("a"), "blind")
    assert "the objects of down.example cannot be listed now" in capsys.readouterr().err
    wait_until(lambda: "down.example" not in Discovery(bed.client).groups(), "its end")
    bed.up()
    assert not bed.has_namespace("blind")
