"""Logins and Argo CD's access, with a real API server, slapd and oc. Each test starts anew."""

import base64
import json
import shutil
from contextlib import closing
from types import SimpleNamespace

import pytest

from okd_infra.config.keys import PLACEHOLDER_PUBLIC_KEY
from okd_infra.config.models import Secrets
from okd_infra.onhelper import paths
from okd_infra.onhelper.addons import directory, trust
from okd_infra.onhelper.boot import public_roots
from okd_infra.onhelper.cluster import admins, degradation, kube, login
from okd_infra.onhelper.handlers import apply_addons
from okd_infra.onhelper.host import notes, registry
from okd_infra.onhelper.host.system import Failure
from okd_infra.render import addon_requests as rendered
from tests.onhelper.hollow_cluster import HollowCluster
from tests.onhelper.test_oidc import Issuer
from tests.stacks import plan_of
from tests.testbed import tools
from tests.testbed.okd.cluster import oauth
from tests.testbed.okd.cluster.accounts import Refusal
from tests.testbed.okd.cluster.catalogs import ARGO, ARGO_CONFIG, KNOWN_HOSTS, Catalogs
from tests.testbed.site import authority
from tests.testbed.site.services import Directory
from tests.testbed.waiting import wait_until

SETTINGS = {"bootstrap": False, "loadBalancer.mode": "dns"}
TOP, REPOSITORY, KEY = "cn=accounts,dc=lab", "git@git.lab.test:lab.git", "a PRIVATE KEY"
GROUPS = f"cn=groups,{TOP}"
LDAP = {"url": f"ldaps://127.0.0.1/{TOP}?uid", "bindDn": "uid=okd,dc=lab", "groupsDn": GROUPS}
SECRETS = Secrets.model_construct(
    ldap_bind_password="password", oidc_client_secret="secret", gitops_credentials=KEY
)
COPIED = {"admins": ["ada", "bob"], "ops": ["ada", "bob"], "guests": ["eve"]}


def user(name):
    return f"uid={name},cn=users,{TOP}"


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    tools.require(authority.CA_FILE)
    folder, olm = tmp_path_factory.mktemp("cluster"), lambda c: Catalogs(c, {REPOSITORY: KEY})
    with closing(HollowCluster(plan_of(SETTINGS), folder, [olm])) as cluster:
        here = SimpleNamespace(named_host=lambda *_: cluster.namespace)
        ldap = Directory(here, folder / "ldap", LDAP["url"], LDAP["bindDn"], "password")
        for name in ("ada", "bob"):
            ldap.add(f"uid={name},cn=users,cn=accounts,", "objectClass: account")
        ldap.add_group("guests", "eve")
        for name, kind, *members in [
            ("admins", "groupOfNames", f"member: {user('ada')}", f"member: cn=ops,{GROUPS}"),
            ("ops", "groupOfNames", f"member: {user('bob')}", f"member: cn=admins,{GROUPS}"),
            ("R&D/Ops", "groupOfNames", f"member: {user('bob')}"),
            ("unique", "groupOfUniqueNames", f"uniqueMember: {user('bob')}"),
            ("posix", "posixGroup", "gidNumber: 1", "memberUid: ada", "memberUid: gone"),
        ]:
            ldap.add(f"cn={name},cn=groups,cn=accounts,", f"objectClass: {kind}", *members)
        cluster.private_ca = authority.make_authority(folder)
        with cluster.namespace.entered():
            cluster.issuer = Issuer(cluster.private_ca)
        cluster.ldap, cluster.accounts = ldap, cluster.control_plane.accounts
        wait_until(lambda: cluster.is_installed, "the operators")
        with closing(cluster.issuer):
            yield cluster
        assert cluster.errors == []


@pytest.fixture
def cluster(running, helper, monkeypatch):
    """The directory has a public certificate, and the OIDC provider a private one."""
    helper.program("oc", f'exec {tools.find("oc")} "$@"')
    (store := public_roots._STORES[0]).parent.mkdir(parents=True)
    shutil.copy(authority.CA_FILE, store)
    monkeypatch.setattr(degradation, "_NOTICE_SECONDS", 0)
    monkeypatch.setattr(login, "_NOTICE_SECONDS", 0)
    monkeypatch.setattr(oauth, "COPY_SECONDS", 0)
    monkeypatch.setattr(oauth, "ROLLOUT_SECONDS", 0)
    for plural in ("users", "identities", "groups", "oauthaccesstokens"):
        getattr(running.accounts, plural).clear()
    running.api.patch("OAuth", "cluster", {"spec": {"identityProviders": []}})
    with running.as_helper():
        yield running


def request_for(cluster, changes):
    plan = plan_of(SETTINGS | {"cluster.trustBundle": cluster.private_ca.read_text()} | changes)
    return rendered.request(plan, SECRETS, "seed")


def update(cluster, **logins):
    apply_addons.apply_addons(request_for(cluster, {"login": logins} if logins else {}))


def oidc(cluster):
    return {"issuer": cluster.issuer.url, "clientId": "okd"}


def groups(cluster):
    return {name: group["users"] for name, group in cluster.accounts.groups.items()}


def providers(cluster):
    listed = cluster.api.get("OAuth", "cluster")["spec"]["identityProviders"]
    return {each["type"]: each.get("ldap") or each["openID"] for each in listed}


def log_in_by_oidc(cluster, name, *claimed):
    cluster.accounts.claim("okd-infra-oidc", name, f"subject-of-{name}")
    cluster.accounts.map_groups("okd-infra-oidc", name, claimed)


def log_in_by_ldap(cluster, name):
    subject = base64.urlsafe_b64encode(user(name).encode()).decode().rstrip("=")
    cluster.accounts.claim("okd-infra-ldap", name, subject)
    cluster.accounts.map_groups("okd-infra-ldap", name, [])


def add_group(cluster, name, *members, **annotations):
    metadata = {"name": name, "uid": name, "annotations": annotations}
    cluster.accounts.groups[name] = {"metadata": metadata, "users": list(members)}


def test_groups_follow_the_directory_to_another_host_and_go_with_it(cluster):
    add_group(cluster, "guests", "somebody")
    update(cluster, ldap=LDAP, adminGroup="admins")
    assert groups(cluster) == COPIED | {"guests": ["somebody"]}
    assert cluster.accounts.users == {}

    cluster.ldap.add_group("new", "zoe")
    apply_addons.sync_groups(None)
    assert groups(cluster)["new"] == ["zoe"]
    cluster.ldap.delete_group("new")
    plain = {"url": f"ldap://localhost/{TOP}?uid", "insecure": True}
    update(cluster, ldap=LDAP | plain, adminGroup="admins")
    assert groups(cluster) == COPIED | {"guests": ["somebody"]}
    assert providers(cluster)["LDAP"]["insecure"] and "ca" not in providers(cluster)["LDAP"]

    log_in_by_ldap(cluster, "ada")
    cluster.accounts.grant("ada", [])
    paths.FOR_TIMERS.unlink()  # as on a new helper
    update(cluster)
    assert (groups(cluster), providers(cluster)) == ({"guests": ["somebody"]}, {})
    assert cluster.accounts.oauthaccesstokens == {}


@pytest.mark.parametrize(
    ("attribute", "found"),
    [("uniqueMember", {"unique": ["bob"]}), ("memberUid", {"posix": ["ada"]})],
)
def test_other_ways_to_list_members(cluster, attribute, found):
    request = request_for(cluster, {"login.ldap": LDAP | {"groupMembers": attribute}})
    listed = directory.groups(request["login"]["ldap"])
    assert {name: list(members) for name, members in listed.items()} == found


def test_a_setting_that_cannot_work_changes_nothing(cluster):
    update(cluster, ldap=LDAP, adminGroup="admins")
    for mistake, said in {
        "bindDn": "Invalid Credentials",
        "groupsDn": "has no group admins. It has: none",
    }.items():
        with pytest.raises(Failure, match=said):
            update(cluster, ldap=LDAP | {mistake: f"cn=users,{TOP}"}, adminGroup="admins")
    with pytest.raises(Failure, match=r"login\.oidc\.issuer"):
        update(cluster, oidc=oidc(cluster) | {"issuer": f"{cluster.issuer.url}/moved"})
    apply_addons.sync_groups(None)
    assert (groups(cluster), list(providers(cluster))) == (COPIED, ["LDAP"])

    update(cluster, ldap=LDAP | {"groupsDn": None})
    assert groups(cluster) == {}


def test_a_failure_on_the_timer_is_noted_for_status(cluster):
    request = request_for(cluster, {"login.ldap": LDAP | {"bindDn": user("ada")}})
    paths.FOR_TIMERS.write_text(json.dumps(request))
    with pytest.raises(Failure):
        apply_addons.sync_groups(None)
    assert "Invalid Credentials" in notes.read("login.ldap")


def test_one_providers_user_never_gets_anothers_rights(cluster):
    update(cluster, oidc=oidc(cluster), adminGroup="admins")
    assert providers(cluster)["OpenID"]["extraScopes"] == ["email", "profile", "groups"]
    log_in_by_oidc(cluster, "bob")
    log_in_by_oidc(cluster, "kim", "admins", "guests")

    update(cluster, oidc=oidc(cluster), ldap=LDAP, adminGroup="admins")
    assert groups(cluster) == {"admins": ["ada", "kim"], "ops": ["ada"], "guests": ["kim"]}
    with pytest.raises(Refusal, match="cannot be claimed"):
        log_in_by_oidc(cluster, "ada")
    log_in_by_ldap(cluster, "ada")

    update(cluster, ldap=LDAP, adminGroup="admins")
    assert groups(cluster) == {"admins": ["ada"], "ops": ["ada"], "guests": ["eve"]}


def test_a_reserved_name_that_was_never_used_is_given_back(cluster):
    update(cluster, oidc=oidc(cluster), ldap=LDAP)
    log_in_by_ldap(cluster, "ada")
    log_in_by_oidc(cluster, "kim", "ops")
    update(cluster, oidc=oidc(cluster))
    assert (sorted(cluster.accounts.users), groups(cluster)) == (["ada", "kim"], {"ops": ["kim"]})


def test_the_name_of_an_admin_who_has_not_logged_in_yet_is_reserved(cluster, monkeypatch):
    def somebody_is_quicker(*_):
        log_in_by_oidc(cluster, "root")

    monkeypatch.setattr(login, "verify_password", somebody_is_quicker)
    lab = request_for(cluster, {})["lab"]
    with pytest.raises(Refusal, match="cannot be claimed"):
        admins.reconcile(kube.await_api(lab), lab, {"root": "hash"}, {"root": "password"})


def test_groups_of_release_0_2_0_are_taken_over_with_their_members(cluster):
    old = request_for(cluster, {"login": {"ldap": LDAP, "oidc": oidc(cluster)}})
    del old["login"]["has_own_scopes"]
    paths.FOR_TIMERS.write_text(json.dumps(old))
    log_in_by_oidc(cluster, "ada")
    for name, uid in {"admins": "admins", "left": "left", "mine": "cn=mine,dc=lab"}.items():
        origin = {"openshift.io/ldap.url": "127.0.0.1:636", "openshift.io/ldap.uid": uid}
        add_group(cluster, name, "ada", "former", **origin)
    moved = {"url": f"ldap://localhost/{TOP}?uid", "insecure": True}
    request = request_for(cluster, {"login": {"ldap": LDAP | moved, "oidc": oidc(cluster)}})
    del request["login"]["has_own_scopes"]
    apply_addons.apply_addons(request)
    assert groups(cluster) == COPIED | {"ops": ["bob"], "mine": ["ada", "former"]}


def test_the_trust_bundle_adds_to_the_public_cas(cluster):
    given = {"login.ldap": LDAP, "gitops.repo": "https://git.lab.test/lab"}
    bundles = [
        text
        for addon in map(trust.with_public_roots, request_for(cluster, given)["addons"])
        for each in addon["objects"]
        if each["kind"] == "ConfigMap"
        for text in each["data"].values()
    ]
    assert bundles == [cluster.private_ca.read_text() + authority.CA_FILE.read_text()] * 2


def test_argo_cd_gets_host_keys_and_admins_and_keeps_its_own(cluster, monkeypatch):
    monkeypatch.setattr(registry, "amd64_digest", lambda *_: "sha256:0")  # the catalog exists

    def config():
        return {name: cluster.api.get("ConfigMap", name, ARGO)["data"] for name in ARGO_CONFIG}

    def provide(*hosts, **more):
        lines = [f"{host} {PLACEHOLDER_PUBLIC_KEY}" for host in hosts]
        given = {"gitops": {"repo": REPOSITORY, "knownHosts": lines}}
        request = request_for(cluster, given | more)
        for addon in request["addons"]:
            addon["timeout"] = 20
        apply_addons.apply_addons(request)
        return [line.split()[0] for line in config()[KNOWN_HOSTS]["ssh_known_hosts"].splitlines()]

    logins = {"oidc": oidc(cluster), "adminGroup": "Admins, lab"}
    hosts = provide("git.lab.test", "old", finish={"admins": ["max", "ada"]}, login=logins)
    assert hosts == ["github.com", "git.lab.test", "old"]
    assert groups(cluster) == {"okd-infra-finish-admins": ["ada", "max"]}
    assert config()["argocd-rbac-cm"]["policy.okd-infra.csv"].splitlines() == [
        "g,okd-infra-finish-admins,role:admin",
        'g,"Admins, lab",role:admin',
    ]

    assert provide("git.lab.test", finish={"admins": ["ada"]}) == ["github.com", "git.lab.test"]
    assert groups(cluster) == {"okd-infra-finish-admins": ["ada"]}
    update(cluster)
    assert (config(), groups(cluster)) == (ARGO_CONFIG, {})


def test_an_update_that_degrades_an_operator_fails_until_that_is_fixed(cluster, monkeypatch):
    def degrade(api, _):
        cluster.break_operator("authentication", "the route is wrong")
        wait_until(lambda: degradation._faults(api), "the operator's verdict")

    monkeypatch.setattr(degradation, "_LASTING_SECONDS", 0)
    monkeypatch.setattr(apply_addons.logins, "apply_providers", degrade)
    try:
        for _ in range(2):
            with pytest.raises(Failure, match="authentication is now degraded: the route is wrong"):
                update(cluster, oidc=oidc(cluster))
    finally:
        cluster.mend_operator("authentication")
