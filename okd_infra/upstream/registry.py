"""Reads manifests from a container registry, by the OCI distribution API."""

import json
import re
from typing import Any
from urllib.parse import urlencode

from okd_infra.upstream import web

_MANIFESTS = (
    "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, "
    "application/vnd.docker.distribution.manifest.list.v2+json, "
    "application/vnd.docker.distribution.manifest.v2+json"
)
_API_HOSTS = {"docker.io": "registry-1.docker.io"}


class Refused(web.Unavailable):
    """Many registries do not tell a missing repository from a missing login."""


class Repository:
    """One repository of a registry. `login` is `USER:PASSWORD` in base64, as in a pull secret."""

    def __init__(self, name: str, login: str = "", trust_bundle: str | None = None) -> None:
        host, _, self._path = name.partition("/")
        self._name, self._login, self._bundle = name, login, trust_bundle
        self._url = f"https://{_API_HOSTS.get(host, host)}/v2/{self._path}"
        self._scheme = self._token = ""

    @property
    def authorization(self) -> str:
        """The header that the last manifest needed. It opens the blobs too."""
        return self._token and f"{self._scheme} {self._token}"

    def blob_url(self, digest: str) -> str:
        return f"{self._url}/blobs/{digest}"

    def manifest(self, reference: str) -> Any:
        """The manifest of a tag or a digest. None if there is none."""
        url = f"{self._url}/manifests/{reference}"
        answer = self._get(url)
        if answer.status == 401:
            self._log_in(answer.headers["WWW-Authenticate"] or "")
            answer = self._get(url)
        if answer.status == 404:
            return None
        if answer.status in (401, 403):
            raise self._refusal()
        if answer.status != 200:
            raise web.refusal(url, answer.status)
        return _json_object(answer.content, url)

    def _get(self, url: str) -> web.Answer:
        return web.get(
            url,
            accept=_MANIFESTS,
            token=self._token,
            scheme=self._scheme,
            trust_bundle=self._bundle,
        )

    def _log_in(self, challenge: str) -> None:
        fields = dict(re.findall(r'(\w+)="([^"]*)"', challenge))
        if not (challenge.lower().startswith("bearer") and "realm" in fields):
            self._scheme, self._token = "Basic", self._login
            return
        if not fields["realm"].lower().startswith(("https://", "http://")):
            message = f"{self._name} names a token service that is no URL: {fields['realm']}"
            raise web.Unavailable(message, "correct the realm in the registry's configuration")
        query = {"service": fields.get("service", ""), "scope": f"repository:{self._path}:pull"}
        url = f"{fields['realm']}?{urlencode(query)}"
        answer = web.get(url, token=self._login, scheme="Basic", trust_bundle=self._bundle)
        if answer.status != 200:
            raise self._refusal()
        granted = _json_object(answer.content, fields["realm"])
        self._scheme, self._token = (
            "Bearer",
            granted.get("token") or granted.get("access_token", ""),
        )

    def _refusal(self) -> Refused:
        message = f"{self._name} does not exist, or needs {'another' if self._login else 'a'} login"
        return Refused(message, "check its address; okd-infra mirror fetches only public charts")


def split(image: str) -> tuple[str, str]:
    """An image's repository, and its digest or else its tag."""
    name, _, digest = image.partition("@")
    folder, _, last = name.rpartition("/")
    repository, _, tag = last.partition(":")
    return f"{folder}/{repository}", digest or tag


def _json_object(content: bytes, url: str) -> Any:
    try:
        return dict(json.loads(content))
    except (ValueError, TypeError):
        raise web.Unavailable(f"{url} does not answer as a registry does") from None
