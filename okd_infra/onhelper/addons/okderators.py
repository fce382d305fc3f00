"""Chooses a tag of the OKDerators catalog that exists.

A release's tag comes months after the release, and one catalog that cannot be pulled stops OLM from
installing or upgrading any operator.
"""

from __future__ import annotations

import base64
from collections.abc import Callable

from .. import release_files, upgrades
from ..cluster import kube, version
from ..host import registry
from ..host.system import Failure, say
from ..protocol import Addon, ApplyAddons
from . import operators

_PULL_SECRET = "/api/v1/namespaces/openshift-config/secrets/pull-secret"


def with_existing_tag(api: kube.Api, addon: Addon, request: ApplyAddons) -> Addon:
    [catalog] = addon["objects"]
    repository, pinned = _split(catalog["spec"]["image"])
    deployed = api.find(f"{operators.CATALOGS}/{catalog['metadata']['name']}")
    login = None
    if request.get("is_offline"):  # quay.io needs no login, but the offline registry may
        login = base64.b64decode(api.get(_PULL_SECRET)["data"][".dockerconfigjson"])
    tag = choose_tag(
        pinned,
        upgrades.minor(version.completed(api.get(version.PATH))),
        _split(deployed["spec"].get("image", ""))[1] if deployed else "",
        lambda tag: bool(registry.amd64_digest(f"{repository}:{tag}", request["web"], login)),
    )
    return {**addon, "objects": [operators.with_image(catalog, f"{repository}:{tag}")]}


def _split(image: str) -> tuple[str, str]:
    """The repository, whose host may have a port, and the tag if there is one."""
    folder, _, last = image.rpartition("/")
    name, _, tag = last.partition(":")
    return f"{folder}/{name}", tag


def choose_tag(
    pinned: str, release: tuple[int, int], deployed: str, exists: Callable[[str], bool]
) -> str:
    """The pinned tag, or else the newest one that is not newer than the cluster.

    `exists` raises Failure if the helper cannot reach the registry. The nodes may still reach it.
    """
    release_tag = "{}.{}".format(*release)
    tags = [pinned] if pinned else release_files.okderators_tags(release)
    try:
        tag = next(filter(exists, tags), None)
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
