"""The image mirrors that the nodes use: the user's, and the image cache on the first helper."""

from okd_infra.plan.model import Plan

CACHE_PORT = 5000
RELEASE_REGISTRY = "quay.io"


def by_source(plan: Plan) -> dict[str, list[str]]:
    """The mirrors of each source. Nodes try the user's, then the image cache, then the source."""
    mirrors: dict[str, list[str]] = {}
    for given in plan.settings.cluster.image_mirrors:
        mirrors.setdefault(given.source, []).extend(given.mirrors)
    for source, cache in of_cache(plan).items():
        # Only the most specific entry counts, so ours must not hide one for a parent.
        if not any(source.startswith(f"{given}/") for given in mirrors):
            mirrors.setdefault(source, []).append(cache)
    return {source: list(dict.fromkeys(names)) for source, names in mirrors.items()}


def cache_address(plan: Plan) -> str | None:
    return f"{plan.helpers[0].ip}:{CACHE_PORT}" if plan.settings.helper.image_cache else None


def of_cache(plan: Plan) -> dict[str, str]:
    """The image cache's name for each repository that it mirrors."""
    if not (address := cache_address(plan)):
        return {}
    names = release_repositories(plan)
    return {f"{RELEASE_REGISTRY}/{name}": f"{address}/{name}" for name in names}


def release_repositories(plan: Plan) -> tuple[str, str]:
    """The repository of the release image, and that of the images which the release lists."""
    cluster = plan.settings.cluster
    if cluster.distribution == "okd":
        return "okd/scos-release", "okd/scos-content"
    return (
        "openshift-release-dev/ocp-release",
        f"openshift-release-dev/ocp-v{cluster.release[0]}.0-art-dev",
    )
