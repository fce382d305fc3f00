"""`okd-infra releases`: what can be installed, or what a cluster can be upgraded to."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from okd_infra.errors import UserError
from okd_infra.onhelper import paths, update_service, upgrades
from okd_infra.onhelper.update_service import Verdict
from okd_infra.operations.deployment import Deployment
from okd_infra.plan import Plan
from okd_infra.render import downloads
from okd_infra.upstream import catalog, web
from okd_infra.upstream.catalog import Release

Status = Literal["good", "withdrawn", "pre-release", "conditional", "not recommended", "unknown"]
_MINORS_SHOWN = 3


@dataclass(frozen=True)
class Row:
    version: str
    status: Status
    reasons: Sequence[str] = ()


@dataclass(frozen=True)
class Listing:
    distribution: str
    rows: Sequence[Row]  # newest first
    running: str | None = None  # if set, the rows are this cluster's upgrades
    notes: Sequence[str] = ()

    @property
    def newest_good(self) -> str | None:
        return next((row.version for row in self.rows if row.status == "good"), None)


def installable(
    distribution: str, releases: Sequence[Release], chosen: str | None, *, shows_all: bool
) -> Listing:
    """Lists the last few minor releases, and that of the version which a stack has `chosen`."""
    minors = sorted({upgrades.minor(each.version) for each in releases if each.is_stable})
    shown = minors[-_MINORS_SHOWN:] + ([upgrades.minor(chosen)] if chosen else [])
    rows = [
        _row(each)
        for each in releases
        if shows_all
        or each.version == chosen
        or (upgrades.minor(each.version) in shown and not _is_hidden(each))
    ]
    is_known = chosen in (None, *(each.version for each in releases))
    notes = [] if is_known else [f"cluster.version is {chosen}, which upstream does not list"]
    return Listing(distribution, rows, notes=notes)


def upgrades_of(deployment: Deployment, *, shows_all: bool) -> Listing:
    """Lists the releases that are one step ahead, with the verdict that `upgrade` would reach."""
    cluster, notes = deployment.access.plan.settings.cluster, []
    running = (deployment.record and deployment.record.version) or cluster.version
    try:
        cluster_version = _cluster_version(deployment)
        running = upgrades.desired(cluster_version)
    except UserError as error:
        cluster_version, reason = None, str(error).partition("\n")[0]
        notes.append(f"the cluster was not asked, so {running} is from the last update: {reason}")
    releases = {version: Release(version, True, None) for version in _offered(cluster_version)}
    try:
        for release in catalog.for_cluster(cluster):
            # A cluster on a fast or candidate channel has asked for such releases.
            is_stable = release.is_stable or release.version in releases
            releases[release.version] = release._replace(is_stable=is_stable)
    except web.Unavailable as error:
        if not releases:
            raise
        notes.append(f"only the cluster's own offers are listed: {error}")
    if running in releases and (withdrawn := releases[running].withdrawn):
        notes.append(f"{running}, which the cluster runs, is withdrawn: {withdrawn}")
    judge = _Judge(deployment.access.plan, cluster_version, running)
    rows = [
        judge.row(releases[version])
        for version in catalog.newest_first(releases)
        if version != running and not upgrades.wrong_step(running, version)
        if shows_all or not _is_hidden(releases[version])
    ]
    return Listing(cluster.distribution, rows, running, notes)


def _is_hidden(release: Release) -> bool:
    return not release.is_stable and (
        upgrades.is_candidate(release.version) or not release.withdrawn
    )


def _row(release: Release) -> Row:
    if release.withdrawn:
        return Row(release.version, "withdrawn", [release.withdrawn])
    return Row(release.version, "good" if release.is_stable else "pre-release")


def _cluster_version(deployment: Deployment) -> Any:
    oc = "sudo", "-n", f"{paths.TOOLS}/oc", f"--kubeconfig={paths.KUBECONFIG}"
    with deployment.require_helper().shell() as shell:
        query = "get", "clusterversion", "version", "-ojson", "--request-timeout=10s"
        return json.loads(shell.run([*oc, *query]))


def _offered(cluster_version: Any) -> list[str]:
    status = cluster_version["status"] if cluster_version else {}
    conditional = [update["release"] for update in status.get("conditionalUpdates") or ()]
    return [each["version"] for each in [*(status.get("availableUpdates") or ()), *conditional]]


class _Judge:
    """Asks the cluster about its own channel, and the update service, once, about each other."""

    def __init__(self, plan: Plan, cluster_version: Any, running: str) -> None:
        self._plan, self._cluster_version, self._running = plan, cluster_version, running
        self._graphs: dict[str, web.Answer | web.Unavailable] = {}

    def row(self, release: Release) -> Row:
        version = release.version
        if release.withdrawn:
            return _row(release)
        try:
            doubts, open_risks = self._verdict(version)
        except web.Unavailable as error:
            return Row(version, "unknown", [error.message])
        if self._cluster_version and (
            blocker := upgrades.not_upgradeable(self._cluster_version, version)
        ):
            doubts = [blocker, *doubts]
        if doubts:
            return Row(version, "not recommended", doubts)
        return Row(version, "conditional", open_risks) if open_risks else _row(release)

    def _verdict(self, wanted: str) -> Verdict:
        present = update_service.in_use(self._cluster_version or {"spec": {}})
        service = update_service.for_release(present, wanted)
        if self._plan.settings.cluster.offline and not update_service.is_users_own(service):
            return self._by_mirror(wanted)
        if service == present:
            return update_service.by_cluster(self._cluster_version, wanted)
        url = update_service.graph_url(service)
        answer = self._graph(url)
        try:
            graph = json.loads(answer.content)
            if self._cluster_version and not graph["nodes"]:  # the service has no such channel
                return update_service.by_cluster(self._cluster_version, wanted)
            return update_service.by_graph(graph, service["channel"], self._running, wanted)
        except (ValueError, LookupError, TypeError):
            channel = service["channel"]
            message = f"the update service answers {answer.status}, and no graph, for {channel}"
            raise web.Unavailable(message) from None

    def _by_mirror(self, wanted: str) -> Verdict:
        answer = self._graph(downloads.graph(wanted).url(self._plan))
        try:
            graph = json.loads(answer.content)
            return update_service.by_mirrored_graph(graph, self._running, wanted)
        except (ValueError, LookupError, TypeError):
            raise web.Unavailable(f"not mirrored: okd-infra mirror --release {wanted}") from None

    def _graph(self, url: str) -> web.Answer:
        if url not in self._graphs:
            bundle = self._plan.settings.cluster.trust_bundle
            try:
                self._graphs[url] = web.get(url, accept="application/json", trust_bundle=bundle)
            except web.Unavailable as error:
                self._graphs[url] = error
        if isinstance(answer := self._graphs[url], web.Unavailable):
            raise answer
        return answer
