"""In any cluster, nothing wanted, nothing foreign and no data goes."""

from hypothesis import given, settings
from hypothesis import strategies as st

from okd_infra.onhelper.addons import kinds
from okd_infra.onhelper.addons.identity import CRD, NAMESPACE, PVC, SUBSCRIPTION, Identity
from okd_infra.onhelper.addons.prune_rules import Cluster, LiveObject, decide, next_round

DATABASE, ITS_CRD = ("db.example", "Database"), Identity(*CRD, "", "databases.db.example")
KINDS = ("", "ConfigMap"), ("apps", "Deployment"), PVC, DATABASE, SUBSCRIPTION
NAMES = [
    ITS_CRD,
    *(Identity(*NAMESPACE, "", namespace) for namespace in "ab"),
    *(Identity(*kind, namespace, "x") for kind in KINDS for namespace in "ab"),
]
names, rarely = st.sampled_from(NAMES), st.sampled_from([False] * 7 + [True])
often = rarely.map(lambda flag: not flag)
quick = settings(derandomize=True, max_examples=300, deadline=None)


def live(name, owners=(), **flags):
    crd = ITS_CRD if name.group_kind == DATABASE else None
    flags = {"is_ours": True, "holds_data": not kinds.is_stateless(*name.group_kind)} | flags
    return LiveObject(name, str(name), tuple(map(str, owners)), crd, **flags)


@st.composite
def cases(draw):
    objects = [
        live(
            name,
            draw(st.lists(names, max_size=1)) if draw(st.booleans()) else (),
            is_ours=draw(often),
            is_pinned=draw(rarely),
        )
        for name in NAMES
        if draw(often)
    ]
    wanted = {name for name in NAMES if draw(rarely)}
    unwanted = {name: draw(st.booleans()) for name in NAMES if draw(often)}
    needs = draw(st.dictionaries(names, st.sets(names, max_size=2), max_size=2))
    return objects, wanted, unwanted, needs


def after_deleting(objects, deleted):
    """What Kubernetes then removes, each with the deleted object that it goes with."""
    gone = {each.identity: each.identity for each in deleted}
    for _ in objects:
        for each in objects:
            namespace = Identity(*NAMESPACE, "", each.identity.namespace)
            for cause in list(gone):
                if str(cause) in each.owners or cause in (namespace, each.crd):
                    gone.setdefault(each.identity, gone[cause])
    return gone


@quick
@given(cases())
def test_nothing_wanted_foreign_pinned_or_needed_goes_and_data_only_with_consent(case):
    objects, wanted, unwanted, needs = case
    deleted = decide(Cluster(objects, needs), wanted, unwanted).delete
    assert all(each.is_ours and each.identity in unwanted for each in deleted)
    gone = after_deleting(objects, deleted)
    for each in objects:
        name = each.identity
        if name not in gone:
            assert not {d.identity for d in deleted} & needs.get(name, set())
            continue
        assert name not in wanted and not each.is_pinned
        assert (each.is_ours and name in unwanted) or each.owners
        if each.holds_data:
            assert unwanted[gone[name]]
            assert not each.is_ours or unwanted.get(name, True)
            assert each in deleted or set(each.owners) & set(map(str, gone))


@quick
@given(cases())
def test_each_of_our_unwanted_objects_goes_or_has_a_reason(case):
    objects, wanted, unwanted, needs = case
    decision = decide(Cluster(objects, needs), wanted, unwanted)
    ours = {each.identity for each in objects if each.is_ours} & unwanted.keys() - wanted
    assert sorted([*decision.stay, *(each.identity for each in decision.delete)]) == sorted(ours)
    assert decide(Cluster(reversed(objects), needs), wanted, unwanted) == decision


def test_with_consent_all_of_ours_goes_and_an_operator_outlasts_its_resources():
    doomed = decide(Cluster(map(live, NAMES)), set(), dict.fromkeys(NAMES, True)).delete
    turns = []
    while going := next_round(doomed):
        turns.append(sorted({each.identity.kind for each in going}))
        doomed = [each for each in doomed if each not in going]
    assert turns == [
        ["Database"],
        ["ConfigMap", "Deployment", "PersistentVolumeClaim"],
        ["Subscription"],
        ["CustomResourceDefinition"],
        ["Namespace"],
    ]
