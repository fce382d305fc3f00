"""`check` and the stand-in installers agree."""

import base64
import json
from unittest import mock

import pytest
from hypothesis import example, given
from hypothesis import settings as budget
from hypothesis import strategies as st

from okd_infra.config import keys
from okd_infra.config.models import Secrets, Settings
from okd_infra.config.stackfile import Document
from okd_infra.errors import ConfigError
from okd_infra.plan import History, Plan, installer_rules
from okd_infra.plan.load import load
from okd_infra.render import image_cache
from tests.render.stacks import credentials_of
from tests.stacks import settings
from tests.testbed.okd.node import assisted

from .rehearsal import Inputs
from .stacks import LABS, authority, private_key, pull_secret, with_credentials

AGENT = {"cluster.installer": "agent"}
BUNDLE = authority("Mine")
RELEASE = "quay.io/okd/scos-release"


def release(version):
    is_okd = "okd" in version
    login = {} if is_okd else {"pullSecret": pull_secret({"quay.io": "me:word"})}
    distribution = "okd" if is_okd else "openshift"
    return {"cluster.version": version, "cluster.distribution": distribution, **login}


def mirror(name, source=RELEASE):
    return {"cluster.imageMirrors": [{"source": source, "mirrors": [name]}]}


def security_key():
    kind = b"sk-ssh-ed25519@openssh.com"
    blob = b"".join(len(part).to_bytes(4) + part for part in (kind, bytes(32), b"ssh:"))
    return f"{kind.decode()} {base64.b64encode(blob).decode()}"


def errors_of(changes, history=None):
    try:
        load(Document("stack", settings(changes)), history)
    except ConfigError as error:
        return [problem for problem in error.problems if not problem.is_warning]
    return []


def inputs(changes):
    """What the installer would get, whatever `check` says."""
    values = settings(changes)
    secrets = {"sshPrivateKey": private_key(), "pullSecret": values.pop("pullSecret", None)}
    plan = Plan(Settings.model_validate(values))
    return Inputs(plan, credentials_of(plan, Secrets.model_validate(secrets)))


def named(*names):
    return {"controlPlane.nodes": [{"name": name} for name in names]}


SHORT = named("a", "b", "c") | {"cluster.baseDomain": "ab", "helper.name": "h", "bootstrap": False}
PROXY, DOMAIN, MIRRORS = "cluster.proxy.https", "cluster.baseDomain", "cluster.imageMirrors[0]"
# The change, the key that is blamed, and the change that follows the fix.
OF_BOTH = [
    (SHORT | {"cluster.name": "n" * 55}, "cluster.name", {"cluster.name": "n" * 54}),
    (
        {"cluster.serviceNetwork": "10.32.0.0/11"},
        "cluster.serviceNetwork",
        {"cluster.serviceNetwork": "10.32.0.0/16"},
    ),
    (mirror("nexus/okd"), f"{MIRRORS}.mirrors[0]", mirror("nexus:443/okd")),
    (mirror("m.test/okd_"), f"{MIRRORS}.mirrors[0]", mirror("m.test/okd_1")),
    (mirror("m.test/" + "a" * 249), f"{MIRRORS}.mirrors[0]", mirror("m.test/" + "a" * 248)),
    (mirror("m.test", "docker.io/library"), f"{MIRRORS}.source", mirror("m.test", "docker.io")),
    (
        mirror("m.test", "index.docker.io/library/nginx"),
        f"{MIRRORS}.source",
        mirror("m.test", "docker.io/library/nginx"),
    ),
]
OF_THE_AGENT = [
    ({"cluster.hostPrefix": 26}, "cluster.hostPrefix", {"cluster.hostPrefix": 25}),
    ({PROXY: "https://proxy.test"}, PROXY, {PROXY: "http://proxy.test"}),
    (release("4.22.1") | {PROXY: "https://me:word@proxy.test"}, PROXY, release("5.0.0")),
    ({PROXY: "http://proxy.a.b"}, PROXY, {PROXY: "http://192.168.7.2"}),
    ({DOMAIN: "lab.x"}, DOMAIN, {DOMAIN: "lab.example"}),
    ({DOMAIN: "192.168.7.10.nip.io"}, DOMAIN, {DOMAIN: "lab.example"}),
    (release("4.15.1") | {DOMAIN: "lab.my-own-net"}, DOMAIN, release("4.16.1")),
    (release("4.14.1") | {DOMAIN: "my-lab"}, DOMAIN, release("4.15.1")),
    (named("a", "b", "localhost4"), "controlPlane.nodes[2].name", named("a", "b", "d")),
    (
        {"cluster.sshKeys": [security_key()]},
        "cluster.sshKeys[0]",
        {"cluster.sshKeys": [keys.PLACEHOLDER_PUBLIC_KEY]},
    ),
    ({"cluster.trustBundle": BUNDLE * 200}, "cluster.trustBundle", {"cluster.trustBundle": BUNDLE}),
]
CASES = [(change | AGENT, key, fix) for change, key, fix in OF_BOTH + OF_THE_AGENT] + OF_BOTH


@pytest.mark.parametrize(("change", "key", "fix"), CASES, ids=[case[1] for case in CASES])
def test_both_refuse_a_mistake_and_take_its_fix(change, key, fix):
    assert inputs(change).refusals()
    assert [problem.key for problem in errors_of(change)] == [key]
    assert errors_of(change | fix) == inputs(change | fix).refusals() == []
    assert errors_of(change, History(is_installed=True)) == []


@pytest.mark.parametrize("change", [case[0] for case in OF_THE_AGENT])
def test_upi_is_not_held_to_the_agents_rules(change):
    assert errors_of(change) == inputs(change).refusals() == []


@pytest.mark.parametrize("lab", LABS)
def test_the_examples_are_taken(lab):
    assert Inputs(*with_credentials(*LABS[lab])).refusals() == []


def test_the_caches_ca_fits_the_room_that_is_kept_for_it():
    changes = SHORT | {"cluster.name": "n" * 54, "helper.imageCache": True}
    own = image_cache.ca_certificate(*with_credentials("minimal", changes))
    assert 0 < len(own) <= installer_rules._CACHE_CA_LENGTH


MIRRORED = {
    "the cache": {"helper.imageCache": True},
    "a mirror": mirror("mirror.test:8443/okd"),
    "a mirror and a bundle": mirror("mirror.test/okd") | {"cluster.trustBundle": BUNDLE},
    "a mirror of something else": mirror("mirror.test/hub", "docker.io"),
    "a login for a path": release("4.19.1")
    | mirror("mirror.test/ocp", "quay.io/openshift-release-dev/ocp-release")
    | {"pullSecret": pull_secret({"mirror.test/ocp": "me:word"})},
}


@pytest.mark.parametrize("case", MIRRORED)
def test_the_agent_installer_takes_mirrors(case):
    assert inputs(AGENT | MIRRORED[case]).refusals() == []


def test_without_the_public_roots_assisted_service_cannot_reach_the_source():
    with mock.patch("tests.render.rehearsal.with_public_roots", str):
        assert not assisted.trusts_the_source(inputs(AGENT | MIRRORED["the cache"]).config)


@pytest.mark.parametrize("key", ["mirror.test", "https://mirror.test/v1/"])
def test_the_users_login_for_a_mirror_stays_in_force(key):
    secret = pull_secret({key: "me:word", "other.test": "you:word"})
    given = json.loads(secret)["auths"]
    config = inputs(AGENT | mirror("mirror.test/okd") | {"pullSecret": secret}).config
    assert json.loads(config["pullSecret"])["auths"] == given | {"mirror.test": given[key]}


def test_upi_gets_the_pull_secret_as_it_is():
    secret = pull_secret({"other.test": "you:word"})
    config = inputs(mirror("mirror.test/okd") | {"pullSecret": secret}).config
    assert json.loads(config["pullSecret"]) == json.loads(secret)


def test_a_mirror_that_is_named_twice_is_listed_once():
    twice = {"cluster.imageMirrors": mirror("m.test/okd")["cluster.imageMirrors"] * 2}
    assert inputs(twice).config["imageDigestSources"][0]["mirrors"] == ["m.test/okd"]


def joined(words, separator, most):
    return st.lists(st.sampled_from(words), min_size=1, max_size=most).map(separator.join)


def setting(key, values):
    return values.map(lambda value: {key: value})


def networks(start, least, most):
    return st.integers(least, most).map(f"{start}/{{}}".format)


HOSTS = joined(["a", "1", "10", "lab", "a-b", "my-lab", "a--b", "x-y-z", "www"], ".", 4)
URLS = st.builds(
    "{}://{}{}:3128".format,
    st.sampled_from(["http", "https"]),
    st.sampled_from(["", "me:p%40ss@"]),
    HOSTS | st.sampled_from(["192.168.7.2", "10.128.0.9", "172.30.0.9"]),
)
REPOSITORIES = st.builds(
    "{}{}".format,
    st.sampled_from(["quay.io", "docker.io", "m.test:5000", "m", "localhost"]),
    st.sampled_from(["", "/okd", "/okd/scos-release", "/a__b", "/a..b", "/a-"]),
)
CHANGES = st.one_of(
    setting(DOMAIN, HOSTS),
    setting("cluster.name", st.integers(1, 60).map("n".__mul__)).map(SHORT.__or__),
    setting("cluster.hostPrefix", st.integers(12, 28)),
    setting("cluster.podNetwork", networks("10.128.0.0", 9, 25)),
    setting("cluster.serviceNetwork", networks("10.0.0.0", 9, 29)),
    setting("network.cidr", networks("192.168.0.0", 16, 29)),
    setting("cluster.proxy.http", URLS),
    setting(PROXY, URLS),
    st.lists(HOSTS | st.sampled_from(["*.lab.test", "192.168.7.0/24", ".okd.lab.test"])).map(
        lambda names: {PROXY: "http://proxy.test", "cluster.proxy.noProxy": names}
    ),
    st.builds(mirror, REPOSITORIES, REPOSITORIES | st.just(RELEASE)),
    setting("helper.imageCache", st.just(True)),
    setting("cluster.trustBundle", st.sampled_from([BUNDLE, BUNDLE * 200])),
    setting("cluster.sshKeys", st.sampled_from([security_key(), keys.PLACEHOLDER_PUBLIC_KEY])),
    setting("controlPlane", st.integers(1, 5).map(lambda count: {"count": count})),
    st.fixed_dictionaries(
        {"count": st.integers(0, 3)},
        optional={
            "cores": st.integers(1, 2),
            "memory": st.integers(8090, 8094).map("{}MiB".format),
            "disk": st.integers(92, 95).map("{}GiB".format),
        },
    ).map(lambda pool: {"workers.a": pool}),
    st.sampled_from([1, 5, 255]).map(
        lambda last: {
            "loadBalancer": {
                "mode": "cluster",
                "apiVip": "192.168.7.5",
                "ingressVip": f"192.168.7.{last + 1 if last == 1 else last}",
            }
        }
    ),
    st.just({"cluster.boot": "iso", "network.addressing": "static"}),
)
VERSIONS = ["4.21.0-okd-scos.11", "5.0.0-okd-scos.1", "4.14.1", "4.15.1", "4.17.1", "4.22.1"]


@budget(derandomize=True, max_examples=250, deadline=None, database=None)
@given(
    st.sampled_from(["agent", "agent", "upi"]),
    st.sampled_from(VERSIONS),
    st.lists(CHANGES, min_size=1, max_size=3),
)
@example("agent", VERSIONS[0], [{"cluster.podNetwork": "10.128.0.0/21"}])
def test_what_check_accepts_the_installers_accept(installer, version, several):
    changes = {"cluster.installer": installer, **release(version)}
    changes |= {key: value for change in several for key, value in change.items()}
    assert errors_of(changes) or inputs(changes).refusals() == []
