"""Where the helper gets a release's files."""

from okd_infra.distros import DISTROS
from okd_infra.onhelper import protocol
from okd_infra.plan import Plan
from okd_infra.render.facts import web

_NMSTATE = "https://github.com/nmstate/nmstate/releases/download/v2.2.62"


def request(plan: Plan) -> protocol.Download:
    cluster, mirror = plan.settings.cluster, mirror_url(plan)
    is_packaged = bool(DISTROS[plan.settings.helper.os].packages["nmstate"])
    nmstate = f"{mirror or _NMSTATE}/nmstatectl-linux-x64.zip"
    return protocol.Download(
        installer=cluster.installer,
        version=cluster.version,
        release_url=release_url(plan),
        mirror=mirror,
        nmstate_url=nmstate if needs_nmstate(plan) and not is_packaged else None,
        web=web(plan),
    )


def release_url(plan: Plan) -> str:
    cluster = plan.settings.cluster
    origin = {
        "okd": "https://github.com/okd-project/okd/releases/download",
        "openshift": "https://mirror.openshift.com/pub/"
        f"openshift-v{cluster.release[0]}/x86_64/clients/ocp",
    }[cluster.distribution]
    return mirror_url(plan) or f"{origin}/{cluster.version}"


def mirror_url(plan: Plan) -> str | None:
    cluster = plan.settings.cluster
    return cluster.download_mirror and f"{cluster.download_mirror}/{cluster.version}"


def needs_nmstate(plan: Plan) -> bool:
    return plan.settings.network.addressing == "static"
