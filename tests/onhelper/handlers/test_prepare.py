"""When the installer's certificates are made again, and when they never are."""

import hashlib
import json
import ssl
from pathlib import Path

import certifi
import pytest
import yaml

from okd_infra.onhelper import paths
from okd_infra.onhelper.boot import offers
from okd_infra.onhelper.handlers import credentials, prepare
from okd_infra.onhelper.host import state
from okd_infra.onhelper.host.system import Failure, digest
from okd_infra.render import facts, requests
from okd_infra.render.credentials import Credentials
from tests.render.stacks import authority
from tests.stacks import plan_of

HOUR = 3600
MASTER = "192.168.7.21"
KEYS = {"material": {}, "current": "ssh-ed25519 AAAA", "former": []}
# Like the real installer, it consumes its inputs, and reuses the certificates that it finds.
INSTALLER = """
[ "$1" = coreos ] && exec cat stream.json
for folder; do :; done
cd "$folder" || exit 1
[ -e .state ] || od -An -N8 -tx8 /dev/urandom > .state
mkdir -p auth manifests boot-artifacts
case $2 in
  manifests)
    rm install-config.yaml || exit 3
    echo 'spec: {mastersSchedulable: true}' > manifests/cluster-scheduler-02-config.yml ;;
  ignition-configs)
    for role in bootstrap master worker; do cat .state manifests/* openshift/* > $role.ign; done
    rm -r manifests openshift ;;
  create) cp .state boot-artifacts/agent.x86_64.ipxe ;;
esac
cp .state auth/kubeconfig && cp .state auth/kubeadmin-password
"""


@pytest.fixture
def answering(monkeypatch):
    """The addresses at which an SSH server would answer."""
    addresses = set()
    monkeypatch.setattr(offers, "answering", addresses.intersection)
    return addresses


@pytest.fixture
def run(helper, web, answering, monkeypatch):
    """Prepares the minimal lab with some changes, and returns the credentials."""
    monkeypatch.setattr("os.sync", lambda: None)
    files = {}
    for name in ("kernel", "initramfs", "rootfs"):
        web.files[f"/stream/{name}"] = name.encode()
        sha256 = hashlib.sha256(name.encode()).hexdigest()
        files[name] = {"location": f"{web.url}/stream/{name}", "sha256": sha256}
    stream = {"architectures": {"x86_64": {"artifacts": {"metal": {"formats": {"pxe": files}}}}}}
    (helper.root / "stream.json").write_text(json.dumps(stream))
    helper.program("openshift-install", INSTALLER)
    web.folder = paths.WEB

    def run(changes=""):
        plan = plan_of(changes)
        request = requests.prepare(plan, Credentials.placeholders(plan))
        request["lab"]["boot_url"] = web.url
        for node in request["lab"]["nodes"]:
            offers.node_script(node).parent.mkdir(parents=True, exist_ok=True)
            offers.node_script(node).write_text(node["name"])
        known = {"identity": None, "frozen": request["frozen"], "keys": KEYS}
        credentials.store_credentials(known | {"owner": "okd-infra/lab"})
        assert prepare.prepare(request)["token"] == state.load().identity["token"]
        return state.load().identity

    return run


def age(hours):
    with state.changing() as saved:
        saved.generated_at -= hours * HOUR


def log(line):
    paths.WEB_LOG.parent.mkdir(parents=True, exist_ok=True)
    paths.WEB_LOG.write_text(f"{line}\n")


def served(role="master"):
    return (offers.IGNITION / f"{role}.ign").read_text()


def offered():
    return sorted(link.read_text() for link in offers.OFFERS.iterdir())


def test_every_node_gets_an_offer_and_ignition_with_our_manifests(run):
    identity = run()
    assert offered() == ["bootstrap", "control-plane-1", "control-plane-2", "control-plane-3"]
    assert served().startswith(identity["kubeconfig"])
    assert "99-master-chrony" in served()
    assert (offers.COREOS / "rootfs").read_text() == "rootfs"


@pytest.mark.parametrize(("workers", "value"), [(0, "true"), (1, "true"), (2, "false")])
def test_masters_run_workloads_until_there_are_two_workers(run, workers, value):
    run(f"workers.w.count: {workers}" if workers else "")
    assert f"mastersSchedulable: {value}" in served()


def test_fresh_certificates_are_kept(run):
    first = run()
    age(11)
    assert run() == first


@pytest.mark.parametrize(
    "seen",
    [
        "",
        f"{MASTER} 200 /coreos/kernel",
        f"{MASTER} 404 /ignition/master.ign",
        "192.168.7.10 200 /ignition/master.ign",
    ],
    ids=["nothing", "a kernel", "a failed fetch", "the helper's own fetch"],
)
def test_old_certificates_that_no_node_holds_are_made_again(run, seen):
    first = run()
    age(13)
    log(seen)
    second = run()
    assert second["kubeconfig"] != first["kubeconfig"]
    assert served().startswith(second["kubeconfig"])
    assert second["token"] == first["token"], "VMs that exist are still this install's"
    assert len(offered()) == 4


@pytest.mark.parametrize("sign", ["the web log", "an SSH server"])
def test_certificates_that_a_node_holds_are_never_made_again(run, answering, sign):
    first = run()
    age(13)
    if sign == "the web log":
        log(f"{MASTER} 200 /ignition/master.ign")
    else:
        answering.add(MASTER)
    assert run() == first
    log("")
    answering.clear()
    assert run() == first
    assert len(offered()) == 4


def test_an_edit_applies_while_no_node_has_booted(run):
    assert run()["kubeconfig"] != run("cluster.name: other")["kubeconfig"]


@pytest.mark.parametrize(
    ("before", "after", "words"),
    [
        ("", "cluster.name: other", "cluster.name was okd, and is now other"),
        ("", "controlPlane.firstIp: 192.168.7.101", "the address of control-plane-1 was"),
        ("", "cluster.proxy.http: 'http://proxy.lab.test:3128'", "okd-infra reinstall"),
        ("", "cluster.version: 4.22.0-okd-scos.7", "okd-infra reinstall"),
        ("cluster.installer: agent", "cluster.installer: agent, workers.w.count: 1", "list of"),
    ],
)
def test_an_edit_that_comes_too_late_is_refused_and_can_be_undone(
    run, answering, before, after, words
):
    first = run(before)
    answering.add(MASTER)
    with pytest.raises(Failure, match=words):
        run(after)
    assert run(before) == first


@pytest.mark.parametrize(
    ("changes", "hours", "has_begun", "expected"),
    [
        ({}, 11, False, False),
        ({}, 12, False, True),
        ({}, 12, True, False),
        ({"inputs_digest": "other"}, 0, False, True),
        ({"node_addresses": {}}, 0, False, True),
        ({"node_addresses": {}}, 0, True, False),
        ({"inputs_digest": "other", "is_bootstrapped": True}, 0, True, False),
        ({"inputs_digest": "", "is_installed": True}, 99, True, False),
    ],
)
def test_whether_the_installer_runs_again(changes, hours, has_begun, expected):
    request = requests.prepare(plan := plan_of(), Credentials.placeholders(plan))
    made = {
        "inputs_digest": digest([request["version"], request["inputs"]]),
        "node_addresses": {node.name: str(node.ip) for node in plan.nodes},
    }
    saved = state.State(**made | changes)
    assert prepare.must_generate(request, saved, hours * HOUR, has_begun=has_begun) == expected


def test_a_worker_can_be_added_during_the_install(run, answering):
    first = run()
    answering.add(MASTER)
    assert run("workers.w.count: 1") == first
    assert "w-1" in offered()


def test_a_finished_bootstrap_is_not_offered_again(run):
    run()
    with state.changing() as saved:
        saved.has_begun = saved.is_bootstrapped = True
    offers.withdraw_all_but([])
    (offers.IGNITION / "bootstrap.ign").unlink()
    run()
    assert "bootstrap" not in offered()
    assert not (offers.IGNITION / "bootstrap.ign").exists()


def test_a_failed_installer_is_quoted_and_runs_again(run, helper):
    helper.program("openshift-install", "echo 'level=error msg=bad pullSecret' >&2; exit 3")
    with pytest.raises(Failure, match="bad pullSecret"):
        run()
    helper.program("openshift-install", INSTALLER)
    identity = run()
    assert served().startswith(identity["kubeconfig"])


@pytest.mark.parametrize(
    ("answer", "words"), [(None, "Nodes could not fetch"), (b"stale", "serves something other")]
)
def test_a_file_that_is_not_served_stops_the_update(run, web, answer, words):
    web.files["/ignition/worker.ign"] = answer
    with pytest.raises(Failure, match=words):
        run()


@pytest.mark.parametrize("spoil", [lambda text: text[:-1], lambda text: text + b"!"])
def test_a_file_that_is_served_shorter_or_longer_stops_the_update(run, web, spoil):
    run()
    web.files["/ignition/worker.ign"] = spoil((offers.IGNITION / "worker.ign").read_bytes())
    with pytest.raises(Failure, match="serves something other"):
        run()


def test_an_interrupted_updates_wait_is_stopped_before_anything_is_offered(run, helper):
    run()
    offers.withdraw_all_but([])
    (paths.JOBS / "install").mkdir()
    helper.program("systemctl", f'echo "$@" $(ls "{offers.OFFERS}") >> stopped')
    run()
    assert (helper.root / "stopped").read_text() == "stop okd-infra-install.service\n"
    assert list(offers.OFFERS.iterdir())


def test_a_new_helper_takes_the_stacks_word_that_the_cluster_is_installed(helper):
    known = {"token": "a", "kubeconfig": "k", "kubeadmin_password": "p"}
    request = {"identity": known, "finished": {}, "frozen": {}, "keys": KEYS}
    credentials.store_credentials(request | {"owner": "okd-infra/lab"})
    saved = state.load()
    assert (saved.identity, saved.is_installed, saved.members) == (known, True, None)
    assert offers.has_begun()
    assert paths.KUBECONFIG.stat().st_mode & 0o777 == 0o600
    with pytest.raises(Failure, match="serves another cluster"):
        credentials.store_credentials(
            {
                "identity": known | {"token": "b"},
                "finished": {},
                "frozen": {},
                "owner": "okd-infra/lab",
            }
        )


def test_a_newer_releases_state_is_refused_and_left_alone(helper):
    file, text = paths.STATE, json.dumps({"format": state.FORMAT + 1, "news": 1})
    file.write_text(text)
    with pytest.raises(Failure, match="A newer okd-infra"), state.changing():
        pass
    assert file.read_text() == text


MIRRORS = {"cluster.imageMirrors": [{"source": "docker.io", "mirrors": ["mirror.test/hub"]}]}


@pytest.fixture
def trusted(run, helper):
    """The bundle that the installer gets, on a helper that also trusts a private CA."""
    store = helper.root / "etc/ssl/certs/ca-certificates.crt"
    store.parent.mkdir(parents=True, exist_ok=True)
    store.write_text(Path(certifi.where()).read_text() + authority("The helper's"))

    def bundle(changes):
        run({"cluster.installer": "agent"} | changes)
        config = yaml.safe_load((paths.INSTALL / "install-config.yaml").read_text())
        return config.get("additionalTrustBundle", "")

    return bundle


def common_names(bundle):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(cadata=bundle)
    subjects = (dict(part[0] for part in root["subject"]) for root in context.get_ca_certs())
    return {subject["commonName"] for subject in subjects}


def test_an_agent_install_with_mirrors_and_a_bundle_still_trusts_public_registries(trusted, capsys):
    names = common_names(trusted(MIRRORS | {"cluster.trustBundle": authority("Mine")}))
    assert {"Mine", "Amazon Root CA 1", "DigiCert Global Root G2", "ISRG Root X1"} < names
    assert "The helper's" not in names
    assert "no room" not in "".join(capsys.readouterr())


def test_a_long_bundle_gets_the_most_wanted_cas_and_a_note(trusted, capsys):
    own = authority("Mine") * (55_000 // len(authority("Mine")))
    bundle = trusted(MIRRORS | {"cluster.trustBundle": own})
    assert bundle.startswith(own)
    assert len(bundle) <= 65535
    assert "Amazon Root CA 1" in common_names(bundle)
    assert "cluster.trustBundle leaves no room for" in "".join(capsys.readouterr())


def test_a_bundle_or_mirrors_alone_leave_the_systems_cas_in_force(trusted):
    assert trusted({"cluster.trustBundle": authority("Mine")}) == authority("Mine")
    assert trusted(MIRRORS) == ""


def test_a_node_that_leaves_the_plan_before_it_has_joined_loses_its_offer(run):
    changes = "workers.compute.count: 2"
    run(changes)
    [leaving] = [n for n in facts.lab(plan_of(changes))["nodes"] if n["name"] == "compute-2"]
    offers.node_script(leaving).unlink()  # as the step before does
    log(f"{MASTER} 200 /ignition/master.ign")
    run("workers.compute.count: 1")
    assert not offers.link_for(leaving).is_symlink()
