"""The files that a stack downloads: where each comes from, and where a mirror holds it."""

import re
from dataclasses import dataclass
from typing import Any, Literal
from urllib.parse import urlsplit

from okd_infra import distros
from okd_infra.onhelper import protocol, release_files, update_service
from okd_infra.onhelper.release_files import ANNOUNCEMENT, CHECKSUMS, file_name
from okd_infra.plan import Plan, mirrors
from okd_infra.render.facts import internet_access

# The last nmstate release with a binary. Its project publishes no list of checksums.
_NMSTATE = "https://github.com/nmstate/nmstate/releases/download/v2.2.55/nmstatectl-linux-x64.zip"
NMSTATECTL_SHA256 = "a0aaa72e9fd1c9df35a875339268cbe8acafdf269cfbca2b7a4897ba4033aa69"
_SIGNATURE_STORES = {
    "okd": "https://storage.googleapis.com/openshift-ci-release/releases/signatures/openshift/release",
    "openshift": "https://mirror.openshift.com/pub/openshift-v4/signatures/openshift/release",
}
_OKD_KEY = (
    "https://raw.githubusercontent.com/openshift/cluster-update-keys/master/keys/"
    "verifier-public-key-openshift-ci-4"
)

Kind = Literal["file", "checksums", "chart", "key", "streams", "signatures", "graph", "releases"]


@dataclass(frozen=True)
class Download:
    path: str  # below cluster.downloadMirror
    origin: str  # the URL of the file, or of what `mirror` makes it from
    kind: Kind = "file"
    sha256: str | None = None
    checksums: str | None = None  # the URL of a list that has its checksum
    chart_version: str | None = None
    # Mirrors that were filled by hand lack it, so only cluster.offline takes it from there.
    is_only_offline: bool = False
    is_for_upgrade: bool = False

    def is_mirrored(self, plan: Plan) -> bool:
        cluster = plan.settings.cluster
        return bool(cluster.download_mirror and (cluster.offline or not self.is_only_offline))

    def url(self, plan: Plan) -> str:
        """Where this stack gets the file."""
        mirror = plan.settings.cluster.download_mirror
        return f"{mirror}/{self.path}" if self.is_mirrored(plan) else self.origin


def request(plan: Plan) -> protocol.Download:
    cluster, pinned = plan.settings.cluster, nmstatectl(plan)
    wanted = protocol.Download(
        installer=cluster.installer,
        version=cluster.version,
        release_url=release_url(plan),
        mirror=mirror_url(plan),
        nmstatectl=(
            protocol.PinnedFile(url=pinned.url(plan), sha256=NMSTATECTL_SHA256) if pinned else None
        ),
        web=internet_access(plan),
    )
    if cluster.offline:
        wanted["is_offline"] = True
    return wanted


def release_url(plan: Plan) -> str:
    return mirror_url(plan) or _release_origin(plan)


def mirror_url(plan: Plan) -> str | None:
    cluster = plan.settings.cluster
    return cluster.download_mirror and f"{cluster.download_mirror}/{cluster.version}"


def release(plan: Plan) -> list[Download]:
    """The release's list of checksums, and the files in it that the helper takes."""
    version = plan.settings.cluster.version
    checksums = Download(f"{version}/{CHECKSUMS}", _checksums_origin(plan), "checksums")
    client = _of_release(plan, release_files.archive("oc", version))
    return [checksums, announcement(plan), client, installer(plan)]


def announcement(plan: Plan) -> Download:
    return _of_release(plan, ANNOUNCEMENT, is_for_upgrade=True)


def installer(plan: Plan) -> Download:
    version = plan.settings.cluster.version
    return _of_release(plan, release_files.archive("openshift-install", version))


def streams(plan: Plan) -> Download:
    """The installer's list of boot images, which `doctor` reads to learn their names."""
    path = f"{plan.settings.cluster.version}/{release_files.STREAMS}"
    return Download(path, installer(plan).origin, "streams", is_only_offline=True)


def boot_images(plan: Plan, coreos_streams: list[Any]) -> list[Download]:
    cluster = plan.settings.cluster
    return [
        Download(
            f"{cluster.version}/{file_name(file['location'])}",
            file["location"],
            sha256=file["sha256"],
            is_only_offline=boot != cluster.boot,
        )
        for stream in coreos_streams
        for boot in boot_formats(plan)
        for file in release_files.boot_files(stream, boot).values()
    ]


def boot_formats(plan: Plan) -> list[str]:
    """The agent installer always starts from the ISO. Nodes that join later boot as configured."""
    return sorted({plan.settings.cluster.boot, "iso" if plan.is_agent else "pxe"})


def signatures(plan: Plan) -> Download:
    cluster = plan.settings.cluster
    path, store = f"{cluster.version}/{release_files.SIGNATURES}", signature_store(plan)
    return Download(path, store, "signatures", is_only_offline=True, is_for_upgrade=True)


def signature_store(plan: Plan) -> str:
    return _SIGNATURE_STORES[plan.settings.cluster.distribution]


def signing_key(plan: Plan) -> Download | None:
    """The key with which oc-mirror verifies a release of OKD. It has OpenShift's built in."""
    if plan.settings.cluster.distribution != "okd":
        return None
    return Download(f"keys/{file_name(_OKD_KEY)}", _OKD_KEY, "key", is_only_offline=True)


def graph(version: str) -> Download:
    """The update graph of the release's own channel."""
    origin = update_service.graph_url(update_service.public(version))
    path = f"{version}/{release_files.GRAPH}"
    return Download(path, origin, "graph", is_only_offline=True, is_for_upgrade=True)


def releases(distribution: str) -> Download:
    """Which releases exist, and which are withdrawn."""
    path = f"{distribution}-releases.json"
    return Download(path, "https://api.github.com/", "releases", is_only_offline=True)


def needs_nmstate(plan: Plan) -> bool:
    return plan.settings.network.addressing == "static"


def nmstatectl(plan: Plan) -> Download | None:
    if not needs_nmstate(plan) or distros.DISTROS[plan.settings.helper.os].packages["nmstate"]:
        return None
    path = f"{plan.settings.cluster.version}/{file_name(_NMSTATE)}"
    return Download(path, _NMSTATE, sha256=NMSTATECTL_SHA256)


def helper_image(plan: Plan) -> tuple[str, str | None]:
    """The URL and the checksum that the hypervisor gets for the helper's image."""
    helper, mirrored = plan.settings.helper, cloud_image(plan)
    url, sha256 = distros.helper_image(helper.os, helper.image_url, helper.image_sha256)
    return mirrored.url(plan) if mirrored else url, sha256


def cloud_image(plan: Plan) -> Download | None:
    helper = plan.settings.helper
    url, sha256 = distros.helper_image(helper.os, helper.image_url, helper.image_sha256)
    if helper.existing or mirrors.is_on_site(plan, url):
        return None
    checksums = None if helper.image_url else distros.DISTROS[helper.os].image_checksums
    path = _path("helper", url)
    return Download(path, url, sha256=sha256, checksums=checksums, is_only_offline=True)


def chart(plan: Plan, wanted: protocol.Chart) -> Download | None:
    """A mirror holds every chart as a plain archive, whatever kind of repository it is from."""
    address, version = wanted["address"], wanted["version"]
    if mirrors.is_on_site(plan, address):
        return None
    if address.endswith(".tgz"):
        return Download(_path("charts", address), address, is_only_offline=True)
    path = _path("charts", f"{address}-{version or 'VERSION'}.tgz")
    return Download(path, address, "chart", chart_version=version, is_only_offline=True)


def _path(folder: str, url: str) -> str:
    """FOLDER/HOST/PATH, in characters that mean the same in a URL and in a file's name."""
    parts = urlsplit(url)
    names = filter(None, [folder, parts.netloc, *parts.path.split("/")])
    return "/".join(re.sub(r"^\.|[^A-Za-z0-9._-]", "_", name) for name in names)


def _of_release(plan: Plan, name: str, *, is_for_upgrade: bool = False) -> Download:
    path, origin = f"{plan.settings.cluster.version}/{name}", f"{_release_origin(plan)}/{name}"
    return Download(path, origin, checksums=_checksums_origin(plan), is_for_upgrade=is_for_upgrade)


def _checksums_origin(plan: Plan) -> str:
    return f"{_release_origin(plan)}/{CHECKSUMS}"


def _release_origin(plan: Plan) -> str:
    cluster = plan.settings.cluster
    folder = "ocp-dev-preview" if "-ec." in cluster.version else "ocp"
    origin = {
        "okd": "https://github.com/okd-project/okd/releases/download",
        "openshift": "https://mirror.openshift.com/pub/"
        f"openshift-v{cluster.release[0]}/x86_64/clients/{folder}",
    }[cluster.distribution]
    return f"{origin}/{cluster.version}"
