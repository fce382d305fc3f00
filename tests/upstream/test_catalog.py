"""Which releases exist and which are withdrawn, by upstream's data and GitHub's rules."""

import pytest
import yaml

from okd_infra.upstream import catalog
from okd_infra.upstream.web import Unavailable
from tests.testbed.okd.release_lists import github_entry
from tests.testbed.okd.update_services import risk
from tests.testbed.site import github

NEWEST_GOOD = "4.22.0-okd-scos.10"


def withdrawn(distribution):
    return {each.version: each.withdrawn for each in catalog.read(distribution) if each.withdrawn}


def test_every_page_is_read_and_only_what_can_be_installed_is_kept(upstream, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", f"{github.TOKEN}\n")
    upstream.lists.on_github += [
        *(github_entry(f"5.1.0-okd-scos.ec.{number}") for number in range(230)),
        github_entry("5.1.0-okd-scos.0", draft=True),
        github_entry("5.0.0-okd-scos.0", prerelease=True),
        *map(github_entry, ("4.13.0-0.okd-2023-10-28-065448", "latest", "9.9.9")),
        github_entry("4.15.0-0.okd-2024-03-10-010116"),
    ]
    releases = catalog.read("okd")
    assert catalog.newest_good(releases) == NEWEST_GOOD
    assert (releases[0].version, len(releases)) == ("5.1.0-okd-scos.ec.229", 241)
    assert releases[-1].version == "4.15.0-0.okd-2024-03-10-010116"
    assert list(upstream.github.used.values()) == [0, 4]


def test_a_build_is_withdrawn_even_if_no_graph_has_it(upstream):
    assert withdrawn("okd") == {
        "4.22.0-okd-scos.11": "It is not signed. https://issues.example/1",
        "4.22.0-okd-scos.6": "CRI-O hangs. https://issues.example/1",
    }


def test_only_a_block_for_every_cluster_withdraws_a_build(upstream):
    blocks = {
        "4.21.1": {"from": "4[.].*"},
        "4.21.2+amd64": {"from": ".*", **risk("Broken.")},
        "4.21.3+s390x": {"from": ".*"},
        "4.21.4": {"from": "4[.]20[.].*", **risk("Only from 4.20.")},
        "4.21.5": {"from": r"\p{Greek}"},
        "4.22.0-rc.1": {"from": ".*", **risk("Pre release")},
    }
    for name, block in blocks.items():
        upstream.release(name.partition("+")[0])
        upstream.lists.files[f"blocked-edges/{name}.yaml"] = yaml.safe_dump({"to": name, **block})
    candidates = {"versions": ["4.21.6", "4.21.7", "4.21.8+arm64"], "tombstones": ["4.21.6"]}
    upstream.lists.files["internal-channels/candidate.yaml"] = yaml.safe_dump(candidates)
    assert list(withdrawn("openshift")) == ["4.21.6", "4.21.2", "4.21.1"]
    releases = catalog.read("openshift")
    assert catalog.newest_good(releases) == "4.21.5"
    assert [each.version for each in releases[:2]] == ["4.22.0-rc.1", "4.21.7"]


def test_a_used_up_limit_is_not_retried_and_a_token_lifts_it(upstream, monkeypatch):
    upstream.github.used[None] = 59
    with pytest.raises(Unavailable, match=r"rate limit.*\n.*after \d\d:\d\d, or set GITHUB_TOKEN"):
        catalog.read("okd")
    monkeypatch.setenv("GITHUB_TOKEN", github.TOKEN)
    assert catalog.newest_good(catalog.read("okd")) == NEWEST_GOOD


def test_a_short_secondary_limit_is_waited_for(upstream):
    upstream.github.throttles = [1]
    assert catalog.newest_good(catalog.read("okd")) == NEWEST_GOOD


@pytest.mark.parametrize("throttles", [[None], [120], [1, 1]])
def test_a_longer_one_ends_the_requests(upstream, throttles):
    upstream.github.throttles = list(throttles)
    with pytest.raises(Unavailable, match="rate limit"):
        catalog.read("okd")
    assert upstream.github.used[None] == len(throttles)


@pytest.mark.parametrize("token", ["hunter2", "hunter2\nmore", "hunter2\u20ac"])
def test_a_bad_token_is_named_and_not_shown(upstream, monkeypatch, token):
    monkeypatch.setenv("GH_TOKEN", token)
    with pytest.raises(Unavailable, match="does not accept GH_TOKEN") as refusal:
        catalog.read("okd")
    assert "hunter2" not in str(refusal.value)
    monkeypatch.delenv("GH_TOKEN")
    assert catalog.read("okd")


@pytest.mark.parametrize("fault", ["truncate", "500"])
@pytest.mark.parametrize("address", ["codeload", "okd/releases"])
def test_half_an_answer_is_no_list(upstream, address, fault):
    upstream.internet.fail_once(address, fault)
    with pytest.raises(Unavailable):
        catalog.read("okd")


@pytest.mark.parametrize("path", ["okd/releases", "cincinnati-graph-data/tarball"])
def test_a_login_page_in_place_of_the_answer(upstream, path):
    upstream.internet.publish(f"{github.API}/repos/okd-project/{path}", b"<html>Log in</html>")
    with pytest.raises(Unavailable, match="what GitHub sent"):
        catalog.read("okd")


def test_a_mistyped_proxy_does_not_show_its_password(upstream, monkeypatch):
    monkeypatch.setenv("https_proxy", "http:/me:hunter2@127.0.0.1")
    with pytest.raises(Unavailable, match="cannot be reached") as refusal:
        catalog.read("okd")
    assert "hunter2" not in str(refusal.value)
