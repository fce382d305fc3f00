"""What `releases`, `init` and `doctor` make of upstream's lists."""

import json
from collections import defaultdict
from types import SimpleNamespace

import pytest
import yaml

from okd_infra.cli.interviews import questions
from okd_infra.cli.interviews.release import ask_release
from okd_infra.errors import UserError
from okd_infra.operations import releases
from okd_infra.preflight.release_check import check_release
from okd_infra.upstream import catalog
from okd_infra.upstream.web import Unavailable
from tests.cli.terminal import okd_infra
from tests.stacks import settings
from tests.testbed.okd import update_services
from tests.upstream.conftest import plan_for

V4_21, GOOD, WITHDRAWN = "4.21.0-okd-scos.11", "4.22.0-okd-scos.10", "4.22.0-okd-scos.6"
ABSENT = "4.22.0-okd-scos.99"
MIRROR = "https://files.lab.example/okd"


def test_with_no_stack(upstream, tmp_path):
    lines = okd_infra(tmp_path, "releases", **upstream.internet.variables).stdout.splitlines()
    assert [line.split()[:2] for line in lines[1:-2]] == [
        ["4.22.0-okd-scos.11", "withdrawn"],
        [GOOD, "good"],
        ["4.22.0-okd-scos.9", "good"],
        ["4.22.0-okd-scos.7", "good"],
        [WITHDRAWN, "withdrawn"],
        [V4_21, "good"],
        ["4.20.0-okd-scos.6", "good"],
    ]
    assert lines[-1] == f"The newest good release is {GOOD}."
    rows = releases.installable("okd", catalog.read("okd"), None, shows_all=True).rows
    assert (rows[0].status, rows[-1].version) == ("pre-release", "4.19.0-okd-scos.19")


def test_with_a_stack_that_is_not_installed(upstream, tmp_path):
    upstream.release("4.21.3")
    values = settings({"cluster.distribution": "openshift", "cluster.version": "4.21.99"})
    config = {f"okd-infra:{key}": value for key, value in values.items()}
    (tmp_path / "Pulumi.lab.yaml").write_text(yaml.safe_dump({"config": config}))
    result = okd_infra(tmp_path, "releases", "--json", **upstream.internet.variables)
    assert json.loads(result.stdout) == {
        "distribution": "openshift",
        "running": None,
        "newestGood": "4.21.3",
        "releases": [{"version": "4.21.3", "status": "good", "reasons": []}],
        "notes": ["cluster.version is 4.21.99, which upstream does not list"],
    }
    upstream.internet.requests.clear()
    okd_infra(tmp_path, "plan", **upstream.internet.variables).check_returncode()
    assert upstream.internet.requests == []


def test_with_no_network(tmp_path):
    result = okd_infra(tmp_path, "releases", "--json")
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr.startswith("api.github.com cannot be reached: ")


@pytest.fixture
def upgrades_from(monkeypatch):
    def listing(running, spec=None, **status):
        """Without a `spec`, the cluster does not answer."""

        def cluster_version(_):
            if spec is None:
                raise UserError("no SSH to helper\n  start it")
            return {"spec": spec, "status": {"desired": {"version": running}, **status}}

        monkeypatch.setattr(releases, "_cluster_version", cluster_version)
        access, record = SimpleNamespace(plan=plan_for(running)), SimpleNamespace(version=running)
        return releases.upgrades_of(SimpleNamespace(access=access, record=record), shows_all=False)

    return listing


def statuses(listing):
    return {row.version: row.status for row in listing.rows}


@pytest.mark.parametrize("spec", [None, {"upstream": update_services.RELEASE_CONTROLLER}])
def test_a_cluster_goes_one_step_and_by_the_graph(upstream, upgrades_from, spec):
    upstream.release("5.0.0-okd-scos.3")
    listing = upgrades_from(V4_21, spec)
    assert statuses(listing) == {
        "4.22.0-okd-scos.11": "withdrawn",
        GOOD: "good",
        "4.22.0-okd-scos.9": "conditional",
        "4.22.0-okd-scos.7": "not recommended",
        WITHDRAWN: "withdrawn",
    }
    assert any("was not asked" in note for note in listing.notes) == (spec is None)
    assert sum("updates.okd.io" in request.url for request in upstream.internet.requests) == 1
    listing = upgrades_from(WITHDRAWN, spec)
    assert "which the cluster runs, is withdrawn: CRI-O hangs" in listing.notes[-1]
    assert "5.0.0-okd-scos.3" in statuses(listing)


def test_a_cluster_judges_its_own_channel_also_with_no_network(upstream, upgrades_from):
    for version in ("4.21.3", "4.21.4", "4.22.1"):
        upstream.release(version)
    spec, offers = {"channel": "fast-4.21"}, [{"version": "4.21.5"}]
    blocked = [{"type": "Upgradeable", "status": "False", "message": "An API is removed."}]
    listing = upgrades_from("4.21.3", spec, availableUpdates=offers, conditions=blocked)
    assert [(row.version, *row.reasons) for row in listing.rows] == [
        ("4.22.1", "the cluster is not Upgradeable: An API is removed."),
        ("4.21.5",),
        ("4.21.4", "the channel fast-4.21 lists no upgrade from 4.21.3 to 4.21.4"),
    ]
    upstream.internet.withdraw(update_services.OPENSHIFT)
    assert statuses(upgrades_from("4.21.3", spec))["4.22.1"] == "unknown"
    upstream.disconnect()
    listing = upgrades_from("4.21.3", spec, availableUpdates=offers)
    assert statuses(listing) == {"4.21.5": "good"}
    assert listing.notes[0].startswith("only the cluster's own offers are listed")
    with pytest.raises(Unavailable):
        upgrades_from("4.21.3", spec)


def user(**flags):
    return questions.Questions(defaultdict(lambda: None, flags), takes_defaults=True)


def test_init_offers_the_newest_good_release(upstream, monkeypatch, capsys):
    upstream.release("4.21.3")
    assert ask_release(user(release=WITHDRAWN)) == WITHDRAWN
    assert upstream.internet.requests == []
    assert (ask_release(user()), ask_release(user(distribution="openshift"))) == (GOOD, "4.21.3")
    with pytest.raises(UserError, match="is not a release of openshift"):
        ask_release(user(distribution="openshift", release=GOOD))
    answers, at_terminal = iter([WITHDRAWN, V4_21]), user()
    at_terminal.can_ask = True
    monkeypatch.setattr(questions.typer, "prompt", lambda *_, **__: next(answers))
    assert ask_release(at_terminal) == V4_21
    assert "is withdrawn: CRI-O hangs" in capsys.readouterr().out


def test_init_goes_on_with_no_network(upstream, capsys):
    upstream.disconnect()
    assert ask_release(user()) == V4_21
    assert "not checked which releases exist, or are withdrawn" in capsys.readouterr().out
    with pytest.raises(UserError, match="--release has no default"):
        ask_release(user(distribution="openshift"))


@pytest.mark.parametrize(
    ("version", "changes", "running", "level", "words"),
    [
        (GOOD, {}, None, "ok", "exists, and is not withdrawn"),
        (ABSENT, {}, None, "error", "does not exist"),
        (WITHDRAWN, {}, None, "error", "is withdrawn: CRI-O hangs"),
        (WITHDRAWN, {}, V4_21, "error", "is withdrawn"),
        (WITHDRAWN, {}, WITHDRAWN, "warning", "is withdrawn"),
        (WITHDRAWN, {"preflight.skip": ["release"]}, None, "ok", "waived"),
        (WITHDRAWN, {"cluster.downloadMirror": MIRROR}, None, "warning", "is withdrawn"),
        (ABSENT, {"cluster.downloadMirror": MIRROR}, None, "ok", "is not withdrawn"),
    ],
)
def test_doctor(upstream, version, changes, running, level, words):
    [finding] = check_release(plan_for(version, changes), running)
    assert (finding.level, words in finding.message) == (level, True)


def test_doctor_says_what_it_could_not_check(upstream):
    upstream.github.used[None] = 60
    missing, unknown = check_release(plan_for(ABSENT), None)
    assert (missing.level, unknown.level) == ("error", "warning")
    upstream.disconnect()
    assert [
        (f.level, f.message.partition(":")[0]) for f in check_release(plan_for(GOOD), None)
    ] == [
        ("warning", f"not checked whether {GOOD} exists"),
        ("warning", f"not checked whether {GOOD} is withdrawn"),
    ]
