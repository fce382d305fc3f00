"""A small Kubernetes client. It dials addresses, so it works while DNS is still being set up."""

from __future__ import annotations

import base64
import http.client
import json
import re
import socket
import ssl
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from datetime import datetime
from typing import Any

from .. import paths
from ..host import state
from ..host.system import Failure, json_that_is_yaml, wait_for
from ..protocol import Lab, control_plane

NODES = "/api/v1/nodes"
CONFIG = "/apis/config.openshift.io/v1"
_JSON = "application/json"
_METADATA_ONLY = f"{_JSON};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,{_JSON}"
_PATIENCE = 120
_WATCH_SECONDS = 10


class ApiError(Failure):
    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status  # None if no server answered

    @property
    def reason(self) -> str:
        return str(self).partition(": ")[2] if self.status else str(self)


class Api:
    def __init__(self, kubeconfig: str, host: str, addresses: list[str], port: int = 6443) -> None:
        self._host, self._addresses, self._port = host, list(dict.fromkeys(addresses)), port
        self._kept: dict[int, http.client.HTTPConnection] = {}
        self._tls = trusting(embedded(kubeconfig, "certificate-authority-data"))
        with tempfile.NamedTemporaryFile("w", dir=paths.JOBS.parent) as pair:
            for key in ("client-certificate-data", "client-key-data"):
                print(embedded(kubeconfig, key), file=pair, flush=True)
            self._tls.load_cert_chain(pair.name)

    def get(self, path: str) -> Any:
        return self.call("GET", path)

    def find(self, path: str) -> Any:
        """None if it does not exist."""
        return self._if_found("GET", path)

    def items(self, path: str) -> list[Any]:
        """Empty if the cluster does not know the kind yet."""
        return list((self.find(path) or {}).get("items") or [])

    def metadata(self, path: str) -> Iterator[Any]:
        """The same, with little but each item's metadata."""
        page = ""
        while True:
            listed = self.call("GET", f"{path}?limit=500&continue={page}", accept=_METADATA_ONLY)
            yield from listed.get("items") or ()
            if not (page := listed["metadata"].get("continue")):
                return

    def patch(self, path: str, change: object) -> Any:
        return self.call("PATCH", path, change, "application/merge-patch+json")

    def apply(self, collection: str, wanted: dict[str, Any]) -> None:
        self.apply_at(f"{collection}/{wanted['metadata']['name']}", wanted, "okd-infra")

    def apply_at(self, path: str, wanted: dict[str, Any], manager: str) -> None:
        query = f"fieldManager={manager}&force=true"
        self.call("PATCH", f"{path}?{query}", wanted, "application/apply-patch+yaml")

    def delete(self, path: str) -> None:
        self._if_found("DELETE", path)

    def answers(self) -> bool:
        with suppress(ApiError):
            return bool(self.get(f"{NODES}?limit=1"))
        return False

    def watch(self, path: str) -> Iterator[Any]:
        """Every object that exists, then each one that changes, for some seconds."""
        # A watch can send those that exist by itself, but only from a cache that may be behind.
        listed = self.get(path)
        yield from listed["items"]
        since = listed["metadata"]["resourceVersion"]
        query = f"{path}?watch=true&resourceVersion={since}&timeoutSeconds={_WATCH_SECONDS}"
        try:
            with closing(self._connect()) as connection:
                for line in self._ask(connection, "GET", query):
                    if (event := json.loads(line))["type"] in ("ADDED", "MODIFIED"):
                        yield event["object"]
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise self._unreachable(error) from None

    def call(
        self, method: str, path: str, body: object = None, kind: str = _JSON, accept: str = _JSON
    ) -> Any:
        # A handshake costs more than most requests, so each thread keeps its connection.
        kept = self._kept.pop(threading.get_ident(), None)
        try:
            with ExitStack() as closes:
                connection = closes.enter_context(closing(kept or self._connect()))
                response = self._ask(connection, method, path, body, kind, accept)
                content = json.load(response)
                if not response.will_close:
                    self._kept[threading.get_ident()] = connection
                    closes.pop_all()
                return content
        except (OSError, ValueError, http.client.HTTPException) as error:
            if kept:  # its server may have left meanwhile
                return self.call(method, path, body, kind, accept)
            raise self._unreachable(error) from None

    def _if_found(self, method: str, path: str) -> Any:
        try:
            return self.call(method, path)
        except ApiError as error:
            if error.status != 404:
                raise
        return None

    def _ask(
        self,
        connection: http.client.HTTPConnection,
        method: str,
        path: str,
        body: object = None,
        kind: str = _JSON,
        accept: str = _JSON,
    ) -> http.client.HTTPResponse:
        content = None if body is None else json_that_is_yaml(body)
        # Otherwise the server drops a field that it does not know, and reports success.
        strict = "" if body is None else f"{'&' if '?' in path else '?'}fieldValidation=Strict"
        connection.request(method, path + strict, content, {"Content-Type": kind, "Accept": accept})
        response = connection.getresponse()
        if response.status >= 300:
            if response.status >= 500:
                self._try_another()
            raise ApiError(f"{method} {path}: {_reason(response.read())}", response.status)
        return response

    def _connect(self) -> http.client.HTTPConnection:
        for _ in self._addresses[1:]:
            try:
                return connect(self._addresses[0], self._port, self._host, self._tls)
            except OSError:
                self._try_another()
        return connect(self._addresses[0], self._port, self._host, self._tls)

    def _try_another(self) -> None:
        self._addresses = [*self._addresses[1:], self._addresses[0]]

    def _unreachable(self, error: Exception) -> ApiError:
        self._try_another()
        return ApiError(f"The API at {self._host} does not answer: {error}")


def client(lab: Lab) -> Api:
    # A new helper has no balancer yet. Before the install, dialling each node would only wait.
    direct = [node["ip"] for node in control_plane(lab)]
    addresses = lab["api"] + (direct if state.load().is_installed else [])
    # Users replace the certificate of `api`. That of `api-int` is always the cluster's own.
    return Api(state.identity()["kubeconfig"], f"api-int.{lab['zone']}", addresses)


def reach(lab: Lab) -> Api:
    api = client(lab)
    if not wait_for(api.answers, _PATIENCE):
        raise Failure(
            f"The cluster's API has not answered for {_PATIENCE} s. "
            "okd-infra status says why. okd-infra start starts a stopped cluster; "
            "one that is half destroyed needs pulumi destroy again."
        )
    return api


def connect(address: str, port: int, host: str, tls: ssl.SSLContext) -> http.client.HTTPConnection:
    connection = http.client.HTTPConnection(host, port)
    with socket.create_connection((address, port), timeout=1) as plain:
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        plain.settimeout(_WATCH_SECONDS + 5)
        connection.sock = tls.wrap_socket(plain, server_hostname=host)
    return connection


def trusting(authorities: str) -> ssl.SSLContext:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.load_verify_locations(cadata=authorities)
    return tls


def embedded(kubeconfig: str, key: str) -> str:
    """The installer's kubeconfig has one cluster and one user, so a search finds their PEM."""
    return base64.b64decode(_field(kubeconfig, key)).decode()


def also_trusting(kubeconfig: str, authorities: str) -> str:
    key = "certificate-authority-data"
    both = f"{embedded(kubeconfig, key).strip()}\n{authorities}"
    return kubeconfig.replace(_field(kubeconfig, key), base64.b64encode(both.encode()).decode())


def seconds(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp.replace("Z", "+00:00")).timestamp()


def created_at(resource: Any) -> float:
    return seconds(resource["metadata"]["creationTimestamp"])


def _field(kubeconfig: str, key: str) -> str:
    return str(re.findall(rf"{key}\W+([A-Za-z0-9+/=]+)", kubeconfig)[0])


def _reason(body: bytes) -> str:
    try:
        status = json.loads(body)
        causes = [cause["message"] for cause in status.get("details", {}).get("causes", [])]
        return " ".join([status["message"], *(c for c in causes if c not in status["message"])])
    except (ValueError, KeyError):
        return body.decode(errors="replace")[:200]
