"""Finds the archive of a Helm chart and its checksum, with no helm on this machine."""

import re
from urllib.parse import urljoin

import yaml

from okd_infra.upstream import web
from okd_infra.upstream.files import Source
from okd_infra.upstream.registry import Repository

_CHART_LAYER = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
# It reads every value as text, as a version such as 1.10 needs.
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_EXACT = "set the add-on's version to one that exists, in full, such as 1.2.3"


def locate(address: str, version: str | None, trust_bundle: str | None) -> Source:
    if not version:
        raise web.Missing(f"{address} has no version in the stack file", _EXACT)
    find = _in_registry if address.startswith("oci:") else _in_index
    try:
        source = find(address, version, trust_bundle)
    except (yaml.YAMLError, LookupError, TypeError, AttributeError):
        raise web.Unavailable(f"{address} is not a Helm chart", "check its address") from None
    if not source:
        raise web.Missing(f"{address} has no version {version}", _EXACT)
    return source


def _in_registry(address: str, version: str, trust_bundle: str | None) -> Source | None:
    repository = Repository(address.removeprefix("oci://"), trust_bundle=trust_bundle)
    if not (manifest := repository.manifest(version.replace("+", "_"))):  # a tag can have no +
        return None
    digest = {layer["mediaType"]: layer["digest"] for layer in manifest["layers"]}[_CHART_LAYER]
    return Source(repository.blob_url(digest), _sha256(digest), repository.authorization)


def _in_index(address: str, version: str, trust_bundle: str | None) -> Source | None:
    folder, _, name = address.rpartition("/")
    index = yaml.load(web.content_of(f"{folder}/index.yaml", trust_bundle=trust_bundle), _LOADER)
    for entry in index["entries"].get(name, ()):
        if entry["version"].removeprefix("v") == version.removeprefix("v"):
            url = urljoin(f"{folder}/", entry["urls"][0])
            if not url.startswith(("https://", "http://")):  # an index may point to a registry
                return _in_registry(url.removesuffix(f":{entry['version']}"), version, trust_bundle)
            return Source(url, _sha256(entry.get("digest", "")))
    return None


def _sha256(digest: str) -> str | None:
    match = re.fullmatch("(?:sha256:)?([0-9a-f]{64})", digest)
    return match[1] if match else None
