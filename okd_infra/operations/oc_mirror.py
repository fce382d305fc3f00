"""Writes the oc-mirror configuration for a stack, and the commands that run it."""

import hashlib
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from okd_infra.errors import UserError, quoted
from okd_infra.plan import Plan, mirrors
from okd_infra.render import downloads, image_set
from okd_infra.render.files import as_yaml
from okd_infra.upstream import files, web
from okd_infra.upstream.registry import Repository

_HEADER = "# Written by okd-infra mirror. To add to it, edit a copy. sha256:"


def config_path(plan: Plan) -> str:
    cluster = plan.settings.cluster
    return f"{cluster.version}/imageset-{cluster.name}.yaml"


def preview(plan: Plan, release_image: str | None) -> dict[str, Any]:
    """The configuration, as far as it is known with no network: by tags that may not exist."""
    cluster, repository = plan.settings.cluster, mirrors.release_repositories(plan)[0]
    tag = cluster.version if cluster.distribution == "okd" else f"{cluster.version}-x86_64"
    image = release_image or f"{mirrors.RELEASE_REGISTRY}/{repository}:{tag}"
    tags = {each.repository: each.tags[0] for each in image_set.operator_catalogs(plan)}
    return image_set.configuration(plan, image, tags)


def configuration(plan: Plan, release_image: str) -> dict[str, Any]:
    tags = {each.repository: _newest_tag(plan, each) for each in image_set.operator_catalogs(plan)}
    return image_set.configuration(plan, release_image, tags)


def write(config: dict[str, Any], file: Path) -> None:
    """Replaces an earlier configuration, unless the user has edited it."""
    if file.exists() and (saved := file.read_bytes()) != _with_header(saved.partition(b"\n")[2]):
        raise UserError(
            f"{quoted(file)} was edited, and is left as it is\n"
            "  give it another name, and run okd-infra mirror again"
        )
    files.save(_with_header(as_yaml(config).encode()), file)


def commands(plan: Plan, folder: Path, *, is_signed: bool) -> Iterator[str]:
    """The lines that copy the images. The configuration names charts by paths below `folder`."""
    cluster = plan.settings.cluster
    words = ["oc-mirror", "--v2", "--config", config_path(plan)]
    yield shlex.join(["cd", str(folder)])
    if not is_signed:
        words.append("--ignore-release-signature")
    elif key := downloads.signing_key(plan):
        yield f"export OCP_SIGNATURE_URL={downloads.signature_store(plan)}/"
        yield f"export OCP_SIGNATURE_VERIFICATION_PK={key.path}"
    if cluster.distribution == "okd":  # from 4.21, oc-mirror fails on images with no signature
        words.append("--remove-signatures")
    registry = cluster.offline.registry if cluster.offline else "REGISTRY"
    yield f"{shlex.join(words)} file://images"
    yield "# and in that folder, where the registry can be reached:"
    yield f"{shlex.join(words)} --from file://images docker://{registry}"


def _newest_tag(plan: Plan, catalog: image_set.Catalog) -> str:
    if len(catalog.tags) == 1:  # Red Hat's registry would ask for a login
        return catalog.tags[0]
    repository = Repository(catalog.repository, trust_bundle=plan.settings.cluster.trust_bundle)
    if tag := next(filter(repository.manifest, catalog.tags), None):
        return tag
    message = f"{catalog.repository} has no tag {catalog.tags[0]} or earlier"
    raise web.Missing(message, "set cluster.okderatorsTag")


def _with_header(body: bytes) -> bytes:
    return f"{_HEADER}{hashlib.sha256(body).hexdigest()[:16]}\n".encode() + body
