"""Fetches a release's signatures from its store, as a connected cluster would."""

import base64
from collections.abc import Iterator

from okd_infra.upstream import registry, web

_MOST_SIGNATURES = 9  # that the cluster version operator looks for


def of_release(image: str, store: str, trust_bundle: str | None) -> dict[str, list[str]]:
    """The signatures in base64, by digest. Empty if the release is not signed.

    Of a manifest list, only the amd64 image may be signed.
    """
    repository, digest = registry.split(image)
    if found := list(_of_digest(digest, store, trust_bundle)):
        return {digest: found}
    manifest = registry.Repository(repository, trust_bundle=trust_bundle).manifest(digest) or {}
    for each in manifest.get("manifests", ()):
        is_amd64 = each.get("platform", {}).get("architecture") == "amd64"
        if is_amd64 and (found := list(_of_digest(each["digest"], store, trust_bundle))):
            return {each["digest"]: found}
    return {}


def _of_digest(digest: str, store: str, trust_bundle: str | None) -> Iterator[str]:
    for number in range(1, _MOST_SIGNATURES + 1):
        url = f"{store}/{digest.replace(':', '=')}/signature-{number}"
        answer = web.get(url, trust_bundle=trust_bundle)
        # An object store may answer 403 for a missing file. At first, it is more likely a proxy.
        if answer.status == 404 or (answer.status == 403 and number > 1):
            return
        if answer.status != 200:
            raise web.refusal(url, answer.status)
        yield base64.b64encode(answer.content).decode()
