"""Checks for `doctor` that the mirrors hold all that the stack needs, and names what they lack."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

from okd_infra.findings import Finding, Level, waived
from okd_infra.onhelper import release_files
from okd_infra.plan import Plan, mirrors
from okd_infra.render import downloads, image_set, mirror_files
from okd_infra.render.credentials import registry_login
from okd_infra.render.downloads import Download
from okd_infra.upstream import registry, web

_CHECK = "mirror"
_FILL = "on a connected machine, run: okd-infra mirror --out DIR; then copy DIR to the mirror"
_COPY = "run the oc-mirror commands that okd-infra mirror --out DIR prints"
_LOG_IN = "if the registry has them, add its login to the secret pullSecret"
_REQUESTS_AT_ONCE = 8


def check_mirrors(plan: Plan, pull_secret: str | None, running: str | None) -> list[Finding]:
    """`running` is the cluster's release, if it is installed."""
    cluster = plan.settings.cluster
    if not cluster.download_mirror:
        return []
    if _CHECK in plan.settings.preflight.skip:
        return [waived(_CHECK)]
    checks = {"cluster.downloadMirror": _files(plan, running)}
    if cluster.offline:
        checks["cluster.offline.registry"] = _images(plan, pull_secret)
    findings = []
    for key, found in checks.items():
        try:
            findings += list(found)
        except web.Unavailable as error:  # the helper and the nodes may still reach it
            message = f"not checked what {key} holds: {error.message}"
            findings.append(Finding(_CHECK, "warning", message, error.fix))
    return findings


def _files(plan: Plan, running: str | None) -> Iterator[Finding]:
    cluster, listing = plan.settings.cluster, downloads.streams(plan)
    streams = mirror_files.parse_streams(_content(plan, listing))
    every = mirror_files.every(plan, streams)
    wanted = [each for each in every if each.is_mirrored(plan) and each.kind != "key"]
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        is_there = dict(zip(wanted, pool.map(partial(_exists, plan), wanted), strict=True))
    missing = [each for each in wanted if not is_there[each]]
    is_upgrading = running not in (None, cluster.version)
    # The helper of a running cluster has its files already. Only a new helper or node needs them.
    level: Level = "warning" if running == cluster.version and not cluster.offline else "error"
    is_urgent = any(
        each.kind != "releases" and (is_upgrading or not each.is_for_upgrade) for each in missing
    )
    if missing:
        names = [each.path for each in missing]
        if not streams:
            names.append(f"perhaps {mirror_files.unnamed_images(plan)}")
        yield _lacks(cluster.download_mirror, names, level if is_urgent else "warning", _FILL)
    elif not streams:
        message = f"the boot images were not checked, since the mirror has no valid {listing.path}"
        yield Finding(_CHECK, "warning", message, _FILL)
    else:
        message = f"{cluster.download_mirror} has all {len(wanted)} files of this stack"
        yield Finding(_CHECK, "ok", message)


def _content(plan: Plan, download: Download) -> bytes:
    cluster = plan.settings.cluster
    url = f"{cluster.download_mirror}/{download.path}"
    answer = web.get(url, trust_bundle=cluster.trust_bundle)
    return answer.content if answer.status == 200 else b""


def _exists(plan: Plan, download: Download) -> bool:
    """Asks for one byte, since not every server answers HEAD."""
    url, bundle = download.url(plan), plan.settings.cluster.trust_bundle
    with web.opened(url, {"Range": "bytes=0-0"}, trust_bundle=bundle) as response:
        if response.status >= 500:
            raise web.refusal(url, response.status)
        return response.status in (200, 206)  # an object store answers 403 for a missing file


def _images(plan: Plan, pull_secret: str | None) -> Iterator[Finding]:
    offline = plan.settings.cluster.offline
    assert offline
    # Each entry is one image, with the names under which it would do.
    wanted = [[mirrors.as_pulled(plan, image)] for image in image_set.images(plan)]
    for catalog in image_set.operator_catalogs(plan):
        repository = mirrors.as_pulled(plan, catalog.repository)
        wanted.append([f"{repository}:{tag}" for tag in catalog.tags])
    release = None
    with suppress(web.Unavailable):  # the check of the files has said so
        release = release_files.announced_image(_content(plan, downloads.announcement(plan)))
    if release:
        digest = release.partition("@")[2]
        wanted.insert(0, [f"{offline.registry}/{mirrors.RELEASE_PATHS[0]}@{digest}"])
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        is_there = list(pool.map(partial(_has_any, plan, pull_secret), wanted))
    if missing := [names[0] for names, found in zip(wanted, is_there, strict=True) if not found]:
        if not release:
            missing.append("perhaps the release, whose digest is in the mirror's release.txt")
        yield _lacks(offline.registry, missing, "error", f"{_COPY}\n{_LOG_IN}")
    elif not release:
        message = f"not checked whether {offline.registry} has the release: its digest is unknown"
        yield Finding(_CHECK, "warning", message, _FILL)
    else:
        message = f"{offline.registry} has the release, and every catalog and image that is listed"
        yield Finding(_CHECK, "ok", message)


def _has_any(plan: Plan, pull_secret: str | None, images: Sequence[str]) -> bool:
    for name, reference in map(registry.split, images):
        login, bundle = registry_login(pull_secret, name), plan.settings.cluster.trust_bundle
        try:
            if registry.Repository(name, login, bundle).manifest(reference):
                return True
        except registry.Refused:  # as Quay and Harbor answer for a repository that they lack
            return False
    return False


def _lacks(place: str | None, names: Sequence[str], level: Level, fix: str) -> Finding:
    lines = [f"{place} lacks:", *names]
    return Finding(_CHECK, level, f"\n{'':13}".join(lines), fix)
