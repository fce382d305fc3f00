"""Finds the update service and channel that list a release, and whether they recommend it.

A cluster sees only its own channel, which holds no later minor release. To evaluate such a release
without changing the cluster, the helper reads the new channel's graph itself.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, NamedTuple
from urllib.parse import urlencode, urlsplit

from . import upgrades
from .protocol import UpdateService

_OPENSHIFT = "https://api.openshift.com/api/upgrades_info/v1/graph"  # the operator's default
_OKD = "https://updates.okd.io/api/updates/graph"
# Older OKD installers configure a release controller in this domain. It lists no risks.
_RELEASE_CONTROLLERS = ".releases.ci.openshift.org"


class Verdict(NamedTuple):
    doubts: Sequence[str] = ()  # why the release is not recommended
    open_risks: Sequence[str] = ()  # known to affect only some clusters


def in_use(cluster_version: Any) -> UpdateService:
    """The update service and the channel that the cluster uses."""
    spec = cluster_version["spec"]
    return UpdateService(upstream=spec.get("upstream", ""), channel=spec.get("channel", ""))


def for_release(present: UpdateService, wanted: str) -> UpdateService:
    """The service and channel for a release. Keeps the user's own upstream and channel type."""
    upstream, channel = present["upstream"], present["channel"]
    is_release_controller = (urlsplit(upstream).hostname or "").endswith(_RELEASE_CONTROLLERS)
    if upgrades.is_okd(wanted) and (is_release_controller or not upstream):
        upstream, channel = _OKD, ""
    release, kind = upgrades.minor(wanted), "stable"
    if named := re.fullmatch(r"([a-z]+)-([0-9]+)\.([0-9]+)", channel):
        kind, release = named[1], max(release, (int(named[2]), int(named[3])))
    if upgrades.is_candidate(wanted):
        kind = "candidate"
    elif kind == "eus" and release[1] % 2:  # only even releases have such a channel
        kind = "stable"
    return UpdateService(upstream=upstream, channel=f"{kind}-{release[0]}.{release[1]}")


def public(version: str) -> UpdateService:
    """The distribution's own service, and its channel for a release."""
    return for_release(UpdateService(upstream="", channel=""), version)


def is_users_own(service: UpdateService) -> bool:
    return service["upstream"] not in ("", _OPENSHIFT, _OKD)


def by_mirrored_graph(graph: Any, running: str, wanted: str) -> Verdict:
    """The verdict of a mirror's copy. A cluster that sees no graph can rule no risk out."""
    doubts, open_risks = by_graph(graph, public(wanted)["channel"], running, wanted)
    return Verdict([*doubts, *(f"this risk may apply: {risk}" for risk in open_risks)])


def graph_url(service: UpdateService) -> str:
    upstream = service["upstream"] or _OPENSHIFT
    query = urlencode({"channel": service["channel"], "arch": "amd64"})
    return f"{upstream}{'&' if '?' in upstream else '?'}{query}"


def by_graph(graph: Any, channel: str, running: str, wanted: str) -> Verdict:
    """The verdict of a channel's update graph on one upgrade."""
    step = {"from": running, "to": wanted}
    groups = [group for group in graph.get("conditionalEdges") or () if step in group["edges"]]
    if risks := [risk for group in groups for risk in group["risks"]]:
        return Verdict(
            doubts=[_describe(risk) for risk in risks if _affects_every_cluster(risk)],
            open_risks=[_describe(risk) for risk in risks if not _affects_every_cluster(risk)],
        )
    versions = [node["version"] for node in graph["nodes"]]
    if any((versions[start], versions[end]) == (running, wanted) for start, end in graph["edges"]):
        return Verdict()
    return Verdict([_unlisted(channel, running, wanted)])


def by_cluster(cluster_version: Any, wanted: str) -> Verdict:
    """The cluster's own verdict. A release counts as available once all its risks are ruled out."""
    status = cluster_version["status"]
    if any(update["version"] == wanted for update in status.get("availableUpdates") or ()):
        return Verdict()
    if update := _conditional_update(cluster_version, wanted):
        reason = upgrades.one_line(_recommended(update))
        return Verdict([reason] if reason else [_describe(risk) for risk in update["risks"]])
    retrieved = upgrades.condition(cluster_version, "RetrievedUpdates")
    if retrieved.get("status") == "False":
        return Verdict([f"the cluster knows no updates: {upgrades.one_line(retrieved)}"])
    channel = in_use(cluster_version)["channel"]
    return Verdict([_unlisted(channel, upgrades.desired(cluster_version), wanted)])


def has_evaluated_risks(cluster_version: Any, wanted: str) -> bool:
    update = _conditional_update(cluster_version, wanted)
    return bool(update) and _recommended(update).get("status") in ("True", "False")


def _conditional_update(cluster_version: Any, wanted: str) -> Any:
    updates = cluster_version["status"].get("conditionalUpdates") or ()
    return next((update for update in updates if update["release"]["version"] == wanted), None)


def _recommended(update: Any) -> dict[str, str]:
    return upgrades.condition({"status": update}, "Recommended")


def _affects_every_cluster(risk: Any) -> bool:
    """Whether a risk applies to every cluster. The first rule that can be evaluated decides."""
    return [rule["type"] for rule in risk["matchingRules"][:1]] == ["Always"]


def _describe(risk: Any) -> str:
    return f"{upgrades.one_line(risk)} {risk['url']}"


def _unlisted(channel: str, running: str, wanted: str) -> str:
    return f"the channel {channel} lists no upgrade from {running} to {wanted}"
