"""The URLs from which the helper downloads a release's files."""

from okd_infra.distros import DISTROS
from okd_infra.onhelper import protocol
from okd_infra.plan import Plan
from okd_infra.render.facts import internet_access

# The last nmstate release with a binary. Its project publishes no list of checksums.
_NMSTATE = "https://github.com/nmstate/nmstate/releases/download/v2.2.55"
NMSTATECTL_SHA256 = "a0aaa72e9fd1c9df35a875339268cbe8acafdf269cfbca2b7a4897ba4033aa69"


def request(plan: Plan) -> protocol.Download:
    cluster, mirror = plan.settings.cluster, mirror_url(plan)
    is_packaged = bool(DISTROS[plan.settings.helper.os].packages["nmstate"])
    url = f"{mirror or _NMSTATE}/nmstatectl-linux-x64.zip"
    nmstatectl = protocol.PinnedFile(url=url, sha256=NMSTATECTL_SHA256)
    return protocol.Download(
        installer=cluster.installer,
        version=cluster.version,
        release_url=release_url(plan),
        mirror=mirror,
        nmstatectl=nmstatectl if needs_nmstate(plan) and not is_packaged else None,
        web=internet_access(plan),
    )


def release_url(plan: Plan) -> str:
    cluster = plan.settings.cluster
    folder = "ocp-dev-preview" if "-ec." in cluster.version else "ocp"
    origin = {
        "okd": "https://github.com/okd-project/okd/releases/download",
        "openshift": "https://mirror.openshift.com/pub/"
        f"openshift-v{cluster.release[0]}/x86_64/clients/{folder}",
    }[cluster.distribution]
    return mirror_url(plan) or f"{origin}/{cluster.version}"


def mirror_url(plan: Plan) -> str | None:
    cluster = plan.settings.cluster
    return cluster.download_mirror and f"{cluster.download_mirror}/{cluster.version}"


def needs_nmstate(plan: Plan) -> bool:
    return plan.settings.network.addressing == "static"
