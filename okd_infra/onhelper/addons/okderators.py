"""Chooses a tag of the OKDerators catalog that exists.

A release's tag comes months after the release, and one catalog that cannot be pulled stops OLM from
installing or upgrading any operator.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

from .. import upgrades
from ..cluster import kube, version
from ..host import registry
from ..host.system import Failure, say
from ..protocol import Addon, InternetAccess
from . import operators

_FIRST_TAG = (4, 18)


def with_existing_tag(api: kube.Api, addon: Addon, web: InternetAccess) -> Addon:
    [catalog] = addon["objects"]
    repository, _, pinned = catalog["spec"]["image"].partition(":")
    deployed = api.find(f"{operators.CATALOGS}/{catalog['metadata']['name']}")
    tag = choose_tag(
        pinned,
        upgrades.minor(version.completed(api.get(version.PATH))),
        deployed["spec"].get("image", "").partition(":")[2] if deployed else "",
        lambda tag: bool(registry.amd64_digest(f"{repository}:{tag}", web)),
    )
    spec = {**catalog["spec"], "image": f"{repository}:{tag}"}
    return {**addon, "objects": [{**catalog, "spec": spec}]}


def choose_tag(
    pinned: str, release: tuple[int, int], deployed: str, exists: Callable[[str], bool]
) -> str:
    """The pinned tag, or else the newest one that is not newer than the cluster.

    `exists` raises Failure if the helper cannot reach the registry. The nodes may still reach it.
    """
    release_tag = "{}.{}".format(*release)
    try:
        tag = next(filter(exists, [pinned] if pinned else _tags_up_to(release)), None)
    except Failure as error:
        if not (pinned or deployed):
            raise Failure(
                f"The tags of the catalog okderators are unknown, since {error}\n"
                "Run pulumi up again, or set cluster.okderatorsTag to one that the nodes can pull."
            ) from None
        say(f"note: the catalog okderators has the unchecked tag {pinned or deployed}: {error}")
        return pinned or deployed
    if not tag and pinned:
        raise Failure(
            f"cluster.okderatorsTag: the catalog has no tag {pinned}. "
            "Remove the setting, and the catalog follows the cluster's release."
        )
    if not tag:
        raise Failure(
            f"The catalog okderators has no tag for {release_tag} or an earlier release. "
            "Set cluster.okderatorsTag; latest was built for 4.15."
        )
    if tag not in (pinned, release_tag):
        later = "okd-infra upgrade looks for it again"
        say(f"note: the catalog okderators has no tag {release_tag} yet, so {tag} is used; {later}")
    return tag


def _tags_up_to(release: tuple[int, int]) -> Iterator[str]:
    """The catalog's possible tags up to this release, newest first."""
    while release >= _FIRST_TAG and release[1] >= 0:
        yield "{}.{}".format(*release)
        release = upgrades.minor_before(release)
