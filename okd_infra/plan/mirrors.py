"""The image mirrors that the nodes use: the user's, the offline registry and the image cache."""

from urllib.parse import urlsplit

import yaml

from okd_infra.plan.model import Plan

CACHE_PORT = 5000
RELEASE_REGISTRY = "quay.io"
# The offline registry stands in for these. An operator or a chart may use any of them.
REGISTRIES = (
    *("docker.io", "gcr.io", "ghcr.io", "nvcr.io", "quay.io", "registry.k8s.io"),
    *("registry.access.redhat.com", "registry.connect.redhat.com", "registry.redhat.io"),
)
# Where oc-mirror puts the two release_repositories. Other images keep their paths.
RELEASE_PATHS = "openshift/release-images", "openshift/release"
_MAJOR_RELEASES = 4, 5


def by_source(plan: Plan) -> dict[str, list[str]]:
    """The mirrors of each source. Nodes try the user's, then ours, then the source."""
    mirrors: dict[str, list[str]] = {}
    for given in plan.settings.cluster.image_mirrors:
        mirrors.setdefault(given.source, []).extend(given.mirrors)
    for source, ours in of_offline_registry(plan).items():
        mirrors.setdefault(source, []).append(ours)
    for source, cache in of_cache(plan).items():
        # Only the most specific entry counts, so ours must not hide one for a parent.
        if not any(source.startswith(f"{given}/") for given in mirrors):
            mirrors.setdefault(source, []).append(cache)
    return {source: list(dict.fromkeys(names)) for source, names in mirrors.items()}


def of_offline_registry(plan: Plan) -> dict[str, str]:
    """The offline registry's name for each source."""
    if not (offline := plan.settings.cluster.offline):
        return {}
    found = {
        f"{RELEASE_REGISTRY}/{name}": f"{offline.registry}/{path}"
        for major in _MAJOR_RELEASES  # so that an upgrade needs no new mirror
        for name, path in zip(release_repositories(plan, major), RELEASE_PATHS, strict=True)
    }
    return found | dict.fromkeys(REGISTRIES, offline.registry)


def tag_mirror_set(plan: Plan) -> dict[str, str]:
    """The manifest for images that are pulled by tag, as a chart's are, by its file name.

    The install-config has only mirrors for digests, so this joins the files of cluster.manifests.
    """
    if not (offline := plan.settings.cluster.offline):
        return {}
    entries = [{"source": source, "mirrors": [offline.registry]} for source in REGISTRIES]
    manifest = {
        "apiVersion": "config.openshift.io/v1",
        "kind": "ImageTagMirrorSet",
        "metadata": {"name": "okd-infra-offline"},
        "spec": {"imageTagMirrors": entries},
    }
    return {"okd-infra-offline.yaml": yaml.safe_dump(manifest)}


def as_pulled(plan: Plan, image: str) -> str:
    """An image's name in the offline registry, if there is one."""
    offline = plan.settings.cluster.offline
    return f"{offline.registry}/{image.partition('/')[2]}" if offline else image


def is_on_site(plan: Plan, url: str) -> bool:
    """Whether a URL is on the host of one of the two mirrors, and so needs no copy."""
    cluster = plan.settings.cluster
    own = cluster.download_mirror, cluster.offline and f"//{cluster.offline.registry}"
    return urlsplit(url).hostname in {urlsplit(each).hostname for each in own if each}


def cache_address(plan: Plan) -> str | None:
    return f"{plan.helpers[0].ip}:{CACHE_PORT}" if plan.settings.helper.image_cache else None


def of_cache(plan: Plan) -> dict[str, str]:
    """The image cache's name for each repository that it mirrors."""
    if not (address := cache_address(plan)):
        return {}
    names = release_repositories(plan)
    return {f"{RELEASE_REGISTRY}/{name}": f"{address}/{name}" for name in names}


def release_repositories(plan: Plan, major: int | None = None) -> tuple[str, str]:
    """The repository of the release image, and that of the images which the release lists."""
    cluster = plan.settings.cluster
    if cluster.distribution == "okd":
        return "okd/scos-release", "okd/scos-content"
    return (
        "openshift-release-dev/ocp-release",
        f"openshift-release-dev/ocp-v{major or cluster.release[0]}.0-art-dev",
    )
