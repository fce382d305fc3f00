"""The graphs of the update services.

OpenShift's and OKD's follow openshift/cincinnati and their graph data: a channel holds its minor
release and the one before. The release controller, which OKD's installers name, follows its
cmd/release-controller-api/http_upgrade_graph.go: it knows no risks, and names its own registry.
"""

import json
import re
from itertools import combinations

from ..site.internet import Page

OPENSHIFT = "https://api.openshift.com/api/upgrades_info/v1/graph"
OKD = "https://updates.okd.io/api/updates/graph"
RELEASE_CONTROLLER = "https://amd64.origin.releases.ci.openshift.org/graph"
FIRST_OKD_CHANNEL = (4, 20)
ACCEPTED = "*", "*/*", "application/*", "application/json"


def publish(internet, payloads):
    for upstream in (OPENSHIFT, OKD, RELEASE_CONTROLLER):

        def answer(query, headers, upstream=upstream):
            if headers.get("Accept", "*/*") not in ACCEPTED:  # compared whole, and not parsed
                return Page(b'{"kind": "invalid_content_type"}', 406)
            if "channel" not in query:
                return Page(b'{"kind": "missing_params"}', 400)
            if not re.fullmatch(r"[0-9a-z.-]+", query["channel"]):
                return Page(b'{"kind": "invalid_params"}', 400)
            return Page(json.dumps(graph(payloads, upstream, query["channel"])).encode())

        internet.serve(upstream, answer)


def installers_choice(release):
    """The fields of a new cluster's ClusterVersion."""
    major, number = minor(release["version"])
    if release["okd"]:
        return {"upstream": RELEASE_CONTROLLER, "channel": f"stable-scos-{major}"}
    return {"channel": f"stable-{major}.{number}"}


def signature(digest):
    """What a signature store holds for an image. The real ones are OpenPGP messages."""
    return b"\xa3\x01signed " + digest.encode()


def risk(message, *, applies=None):
    """For a release's `risks`. With `applies`, only the cluster can tell, by a query."""
    query = {"type": "PromQL", "promql": {"promql": f"vector({int(bool(applies))})"}}
    rule = {"type": "Always"} if applies is None else query
    name = re.sub(r"\W", "", message.title())
    about = {"name": name, "url": "https://issues.example/1", "message": message}
    return about | {"matchingRules": [rule]}


def graph(payloads, upstream, channel):
    listed = {each["version"]: each for each in payloads.values() if each["is_listed"]}
    releases = [listed[version] for version in sorted(listed, key=_numbers)]
    if upstream == RELEASE_CONTROLLER:
        return _by_release_controller(releases, channel)
    named = re.fullmatch(r"(?:stable|fast|candidate|eus)-(\d+)\.(\d+)", channel)
    own = tuple(map(int, named.groups())) if named else (0, 0)
    is_served = upstream == OPENSHIFT or own >= FIRST_OKD_CHANNEL
    releases = [
        each
        for each in releases
        if is_served
        and ("okd" in each["version"]) == (upstream == OKD)
        and minor(each["version"]) in (own, _before(own))
    ]
    steps = list(combinations(enumerate(releases), 2))
    return {
        "nodes": [{"version": each["version"], "payload": each["announced"]} for each in releases],
        "edges": [[start, end] for (start, _), (end, to) in steps if not to["risks"]],
        "conditionalEdges": [
            {"edges": [{"from": start["version"], "to": to["version"]}], "risks": to["risks"]}
            for (_, start), (_, to) in steps
            if to["risks"]
        ],
    }


def minor(version):
    return tuple(_numbers(version)[:2])


def _by_release_controller(releases, channel):
    branch = channel.removeprefix("stable-").removeprefix("scos-") + "."
    own = "registry.ci.openshift.org/origin/release-scos"
    return {
        "nodes": [
            {"version": each["version"], "payload": f"{own}@{each['announced'].partition('@')[2]}"}
            for each in releases
        ],
        "edges": [
            [start, end]
            for (start, _), (end, to) in combinations(enumerate(releases), 2)
            if to["version"].startswith(branch)
        ],
    }


def _before(release):
    return (4, 22) if release == (5, 0) else (release[0], release[1] - 1)


def _numbers(version):
    return [int(number) for number in re.findall(r"\d+", version)]
