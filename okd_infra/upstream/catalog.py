"""Lists a distribution's releases that okd-infra can install, and which of them are good."""

import json
from collections.abc import Iterable
from typing import NamedTuple

from okd_infra.config import values
from okd_infra.config.models import ClusterSettings
from okd_infra.errors import Invalid
from okd_infra.onhelper import upgrades
from okd_infra.plan.rules import OLDEST_RELEASE
from okd_infra.render import downloads
from okd_infra.upstream import github, graph_data, web
from okd_infra.upstream.web import Unavailable

_OKD = "okd-project/okd"


class Release(NamedTuple):
    version: str
    is_stable: bool
    withdrawn: str | None  # upstream's reason


def read(distribution: str) -> list[Release]:
    """The releases, newest first. Raises Unavailable unless the withdrawn ones are known too."""
    data = graph_data.read(distribution)
    if distribution == "okd":  # many of its releases are in no channel
        is_stable = _on_github()
    else:
        is_stable = {version: version in data.stable for version in data.listed}
    return [
        Release(version, is_stable[version], data.withdrawn.get(version))
        for version in newest_first(filter(_is_supported, is_stable))
        if upgrades.is_okd(version) == (distribution == "okd")
    ]


def as_json(releases: Iterable[Release]) -> bytes:
    """The list as a mirror holds it."""
    return json.dumps([each._asdict() for each in releases], indent=2).encode()


def for_cluster(cluster: ClusterSettings) -> list[Release]:
    """Upstream's releases or, with cluster.offline, the mirror's copy of that list."""
    if not cluster.offline:
        return read(cluster.distribution)
    url = f"{cluster.download_mirror}/{downloads.releases(cluster.distribution).path}"
    try:
        content = web.content_of(url, trust_bundle=cluster.trust_bundle)
        return [Release(**each) for each in json.loads(content)]
    except (Unavailable, ValueError, TypeError) as error:
        reason = error.message if isinstance(error, Unavailable) else f"{url} is damaged"
        fix = "run okd-infra mirror; with the internet, okd-infra releases --distribution "
        raise Unavailable(reason, f"{fix}{cluster.distribution} asks upstream") from None


def newest_good(releases: Iterable[Release]) -> str | None:
    return next((each.version for each in releases if each.is_stable and not each.withdrawn), None)


def newest_first(versions: Iterable[str]) -> list[str]:
    return sorted(versions, key=upgrades.order, reverse=True)


def _on_github() -> dict[str, bool]:
    """For each of OKD's releases, whether it is stable."""
    try:
        return {
            each["tag_name"]: not (each["prerelease"] or upgrades.is_candidate(each["tag_name"]))
            for each in github.releases(_OKD)
            if not each["draft"]
        }
    except (ValueError, LookupError, TypeError):
        raise Unavailable(f"what GitHub sent for {_OKD} is not a list of releases") from None


def _is_supported(name: str) -> bool:
    try:
        return values.version(name) == name and upgrades.minor(name) >= OLDEST_RELEASE
    except Invalid:
        return False
