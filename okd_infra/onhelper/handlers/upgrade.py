"""Starts an upgrade for `okd-infra upgrade`, and follows it. The cluster does the work."""

from __future__ import annotations

import json
import time
from contextlib import ExitStack, suppress
from typing import Any

from .. import readiness, release_files, update_service, upgrades
from ..cluster import kube, observation, signatures, version
from ..host import downloads, registry
from ..host.system import Failure, Progress, say, wait_for
from ..protocol import (
    ASSESS,
    UPGRADE,
    Assess,
    Assessment,
    UpdateService,
    Upgrade,
    control_plane,
)
from ..update_service import Verdict

_BUDGETS = "/apis/policy/v1/poddisruptionbudgets"
_MIRROR_SETS = f"{kube.CONFIG}/imagedigestmirrorsets"
_EVALUATE_SECONDS = 300
_ACCEPT_SECONDS = 600
_INTERVAL = 1
_FORCE_ADVICE = (
    "The cluster found no signature for this release by a key that it trusts. That happens on "
    "OKD, and without the internet unless cluster.offline is set; "
    "a tampered image would look the same.\n"
    "--force upgrades without that proof, and without the cluster's own preconditions. "
    "First compare the digest with the one that the release's announcement gives."
)


@ASSESS.handled_by
def assess(request: Assess) -> Assessment:
    """Reports what blocks an upgrade, and changes nothing."""
    api, wanted = kube.await_api(request["lab"]), request["version"]
    cluster_version = api.get(version.PATH)
    running, completed = upgrades.desired(cluster_version), version.completed(cluster_version)
    result = Assessment(
        running=running,
        completed=completed,
        image="",
        service=None,
        new_mirrors=[],
        blockers=[],
        obstacles=[],
        doubts=[],
        open_risks=[],
        signatures=None,
    )
    if running == wanted or upgrades.wrong_step(running, wanted):
        return result
    result["image"] = _announced_image(request)
    if request.get("is_offline"):
        result["signatures"] = {} if request["is_forced"] else _mirrored_signatures(request)
    result["new_mirrors"] = list(_missing_mirrors(api, request["cached"]))
    result["blockers"], result["obstacles"] = _blockers_and_obstacles(api, cluster_version, request)
    result["service"], verdict = _ask_update_service(cluster_version, request)
    result["doubts"], result["open_risks"] = list(verdict.doubts), list(verdict.open_risks)
    return result


def _announced_image(request: Assess) -> str:
    """The image in release.txt. An update service may name a registry that has no mirror."""
    url = f"{request['release_url']}/{release_files.ANNOUNCEMENT}"
    if not (image := release_files.announced_image(downloads.read(url, request["web"]))):
        raise Failure(f"{url} names no image by its digest. Check cluster.downloadMirror.")
    return image


def _mirrored_signatures(request: Assess) -> dict[str, list[str]]:
    url = f"{request['release_url']}/{release_files.SIGNATURES}"
    try:
        return dict(json.loads(downloads.read(url, request["web"])))
    except (ValueError, TypeError):
        raise Failure(f"{url} holds no signatures. Run okd-infra mirror again.") from None


def _blockers_and_obstacles(
    api: kube.Api, cluster_version: Any, request: Assess
) -> tuple[list[str], list[str]]:
    """Returns the blockers, which no flag overrides, and the obstacles, which a flag can."""
    lab, wanted, completed = request["lab"], request["version"], version.completed(cluster_version)
    blockers: list[str] = []
    obstacles = [
        *upgrades.health_obstacles(observation.view(api, lab)[0]),
        *upgrades.budget_obstacles(api.items(_BUDGETS), len(control_plane(lab))),
    ]
    if reason := upgrades.not_upgradeable(cluster_version, wanted):
        if request["is_forced"]:
            obstacles.append(reason)
        else:
            blockers.append(reason)
    if upgrades.wrong_step(completed, wanted):
        blockers.append(
            f"the upgrade from {completed} has not ended, so nodes would skip a release"
        )
    if upgrades.loses_runc(completed, wanted):
        blockers += upgrades.runc_blockers(api.items(kube.MACHINE_CONFIGS))
    return blockers, obstacles


def _ask_update_service(
    cluster_version: Any, request: Assess
) -> tuple[UpdateService | None, Verdict]:
    """The update service that the cluster must switch to, if any, and its verdict."""
    present, wanted = update_service.in_use(cluster_version), request["version"]
    service = update_service.for_release(present, wanted)
    is_mirrored = request.get("is_offline") and not update_service.is_users_own(service)
    if service == present and not is_mirrored:
        return None, update_service.by_cluster(cluster_version, wanted)
    url, running = update_service.graph_url(service), upgrades.desired(cluster_version)
    if is_mirrored:
        url = f"{request['release_url']}/{release_files.GRAPH}"
    try:
        graph = json.loads(downloads.read(url, request["web"], hint=""))
        if is_mirrored:
            return None, update_service.by_mirrored_graph(graph, running, wanted)
        if not graph["nodes"]:  # the service has no such channel, as for old releases of OKD
            return None, update_service.by_cluster(cluster_version, wanted)
        return service, update_service.by_graph(graph, service["channel"], running, wanted)
    except Failure as error:
        return None, Verdict([f"its risks are unknown, since {error}"])
    except (ValueError, LookupError, TypeError):
        return None, Verdict([f"its risks are unknown, since {url} is no update graph"])


@UPGRADE.handled_by
def upgrade(request: Upgrade) -> None:
    api = kube.await_api(request["lab"])
    cluster_version = api.get(version.PATH)
    if upgrades.desired(cluster_version) != request["version"]:
        _begin(api, cluster_version, request)
    version.cluster_info(api)  # records the release; older backups cannot be restored now
    _follow(api, request)


def _begin(api: kube.Api, cluster_version: Any, request: Upgrade) -> None:
    """Requests the upgrade. A refused request is withdrawn, so that it cannot start later."""
    with ExitStack() as undo:
        if service := request["service"]:
            undo.callback(_use_service, api, update_service.in_use(cluster_version))
            _use_service(api, service)
        if request["checks_risks"]:
            _refuse_risks(api, request["version"])
        _add_mirrors(api, request["cached"])
        signatures.store(api, request["signatures"] or {})
        undo.callback(api.patch, version.PATH, {"spec": {"desiredUpdate": None}})
        _request_release(api, request)
        undo.pop_all()


def _use_service(api: kube.Api, service: UpdateService) -> None:
    api.patch(version.PATH, {"spec": {key: value or None for key, value in service.items()}})


def _refuse_risks(api: kube.Api, wanted: str) -> None:
    progress = Progress()

    def has_evaluated() -> bool:
        progress.report(f"the cluster is checking which known risks of {wanted} apply to it")
        with suppress(kube.ApiError):
            return update_service.has_evaluated_risks(api.get(version.PATH), wanted)
        return False

    if wait_for(has_evaluated, _EVALUATE_SECONDS, _INTERVAL):
        doubts = update_service.by_cluster(api.get(version.PATH), wanted).doubts
    else:
        doubts = [f"the cluster has not ruled out its known risks in {_EVALUATE_SECONDS} s"]
    if doubts:
        lines = [f"{wanted} is not recommended for this cluster, which was not changed:", *doubts]
        fix = "Choose another release, or add --allow-not-recommended."
        raise Failure("\n  ".join(lines) + f"\n{fix}")


def _missing_mirrors(api: kube.Api, cached: dict[str, str]) -> dict[str, str]:
    """The image cache's mirrors that the cluster lacks, as for a new major release."""
    sets = [each["spec"].get("imageDigestMirrors", []) for each in api.items(_MIRROR_SETS)]
    known = {mirror for entries in sets for entry in entries for mirror in entry.get("mirrors", ())}
    if known.isdisjoint(cached.values()):  # these nodes do not trust the cache
        return {}
    return {source: mirror for source, mirror in cached.items() if mirror not in known}


def _add_mirrors(api: kube.Api, cached: dict[str, str]) -> None:
    for source, mirror in _missing_mirrors(api, cached).items():
        wanted = {
            "apiVersion": "config.openshift.io/v1",
            "kind": "ImageDigestMirrorSet",
            "metadata": {"name": f"okd-infra-{source.rpartition('/')[2]}"},
            "spec": {"imageDigestMirrors": [{"source": source, "mirrors": [mirror]}]},
        }
        api.apply(_MIRROR_SETS, wanted)


def _request_release(api: kube.Api, request: Upgrade) -> None:
    refusal = _request_image(api, request, request["image"])
    if refusal and refusal.is_unverified and (amd64_image := _amd64_image(request)):
        say("that manifest list has no signature, but its amd64 image may have one")
        refusal = _request_image(api, request, amd64_image)
    if refusal:
        lines = [f"The cluster refused {request['image']}, and was not changed:", refusal.text]
        raise Failure("\n".join([*lines, _FORCE_ADVICE] if refusal.is_unverified else lines))


def _amd64_image(request: Upgrade) -> str | None:
    """The amd64 image in the announced manifest list. None if that is no manifest list."""
    repository, _, announced = request["image"].partition("@")
    if request["signatures"] is not None:  # the mirror has no signature of another image
        signed = (f"{repository}@{each}" for each in request["signatures"] if each != announced)
        return next(signed, None)
    try:
        digest = registry.amd64_digest(request["image"], request["web"])
    except Failure as error:
        say(f"note: only the announced digest was tried, since {error}")
        return None
    return f"{repository}@{digest}" if digest not in (None, announced) else None


def _request_image(api: kube.Api, request: Upgrade, image: str) -> upgrades.Refusal | None:
    is_forced = request["is_forced"]
    update = {"version": request["version"], "image": image, "force": is_forced}
    api.patch(version.PATH, {"spec": {"desiredUpdate": update}})
    progress, deadline = Progress(), time.monotonic() + _ACCEPT_SECONDS
    refusal = None
    while not (refusal and refusal.is_final) and time.monotonic() < deadline:
        progress.report(f"the cluster is fetching and verifying {image}")
        time.sleep(_INTERVAL)
        with suppress(kube.ApiError):
            cluster_version = api.get(version.PATH)
            if upgrades.desired(cluster_version) == request["version"]:
                return None
            refusal = upgrades.refusal(cluster_version, image, is_forced=is_forced)
    return refusal or upgrades.Refusal(f"it has not answered in {_ACCEPT_SECONDS} s", is_final=True)


def _follow(api: kube.Api, request: Upgrade) -> None:
    """Waits for the upgrade to end, also on workers, which may reboot after it is reported done."""
    lab, progress = request["lab"], Progress()
    last_status, changed_at, faults = "", time.monotonic(), {"the API": "not answering"}
    while time.monotonic() - changed_at < request["timeout"]:
        with suppress(kube.ApiError):
            cluster_version, cluster = api.get(version.PATH), observation.view(api, lab)[0]
            faults = readiness.missing(lab, cluster) | readiness.uncertified(cluster)
            faults |= readiness.unhealthy_apart_from_cordons(cluster)
            if version.is_upgrade_complete(cluster_version) and not faults:
                say(f"{progress.elapsed} the cluster runs {request['version']}")
                return
            message = upgrades.condition(cluster_version, "Progressing").get("message", "")
            progress.report(status := f"{message} ({readiness.counts(lab, cluster)})")
            if status != last_status:
                last_status, changed_at = status, time.monotonic()
        time.sleep(_INTERVAL)
    lines = [f"  {name} is {text}" for name, text in faults.items()]
    head = f"The upgrade has made no progress for {request['timeout']} s."
    raise Failure("\n".join([head, *lines, "It continues. Watch it with okd-infra upgrade."]))
