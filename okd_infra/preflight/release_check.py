"""Checks for `doctor` that the stack's release exists, and that upstream has not withdrawn it."""

from collections.abc import Iterator, Mapping

from okd_infra.findings import Finding, Level, waived
from okd_infra.onhelper.release_files import CHECKSUMS
from okd_infra.plan import Plan
from okd_infra.render.downloads import release_url
from okd_infra.upstream import catalog, graph_data, web

_CHOOSE = "set cluster.version to one that okd-infra releases lists"


def check_release(plan: Plan, running: str | None) -> list[Finding]:
    """`running` is the cluster's release, if it is installed."""
    cluster = plan.settings.cluster
    if "release" in plan.settings.preflight.skip:
        return [waived("release")]
    # With a mirror, the user has chosen and copied the release, and only the helper must reach it.
    level: Level = "warning" if cluster.download_mirror or cluster.version == running else "error"
    fix = f"{_CHOOSE}, and run okd-infra upgrade" if running else _CHOOSE
    if cluster.download_mirror:  # the check `mirror` looks for the files
        faults, verdict = list(_withdrawn(plan, level, fix)), "is not withdrawn"
    else:
        faults = [*_missing(plan, level, fix), *_withdrawn(plan, level, fix)]
        verdict = "exists, and is not withdrawn"
    return faults or [Finding("release", "ok", f"{cluster.version} {verdict}")]


def _missing(plan: Plan, level: Level, fix: str) -> Iterator[Finding]:
    cluster, url = plan.settings.cluster, f"{release_url(plan)}/{CHECKSUMS}"
    question = f"whether {cluster.version} exists"
    try:
        status = web.get(url).status
    except web.Unavailable as error:
        yield _not_checked(question, error)
        return
    if status == 404:
        yield Finding("release", level, f"{cluster.version} does not exist: there is no {url}", fix)
    elif status != 200:
        yield _not_checked(question, web.refusal(url, status))


def _withdrawn(plan: Plan, level: Level, fix: str) -> Iterator[Finding]:
    cluster = plan.settings.cluster
    try:
        reason = _reasons_for_withdrawal(plan).get(cluster.version)
    except web.Unavailable as error:
        yield _not_checked(f"whether {cluster.version} is withdrawn", error)
        return
    if reason:
        yield Finding("release", level, f"{cluster.version} is withdrawn: {reason}", fix)


def _reasons_for_withdrawal(plan: Plan) -> Mapping[str, str | None]:
    cluster = plan.settings.cluster
    if cluster.offline:
        return {each.version: each.withdrawn for each in catalog.for_cluster(cluster)}
    return graph_data.read(cluster.distribution).withdrawn


def _not_checked(question: str, error: web.Unavailable) -> Finding:
    return Finding("release", "warning", f"not checked {question}: {error.message}", error.fix)
