"""A small Kubernetes client. It connects to IP addresses, so it works before DNS is set up."""

from __future__ import annotations

import base64
import json
import ssl
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any

import urllib3
import yaml

from .. import paths
from ..host import state
from ..host.system import Failure, json_that_is_yaml, wait_for
from ..protocol import Lab, control_plane

NODES = "/api/v1/nodes"
VOLUMES = "/api/v1/persistentvolumes"
SYSTEM_CONFIG_MAPS = "/api/v1/namespaces/kube-system/configmaps"
CONFIG = "/apis/config.openshift.io/v1"
MACHINE_CONFIGS = "/apis/machineconfiguration.openshift.io/v1/machineconfigs"
MACHINE_CONFIG_POOLS = "/apis/machineconfiguration.openshift.io/v1/machineconfigpools"
_JSON = "application/json"
_METADATA_ONLY = f"{_JSON};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,{_JSON}"
_API_WAIT_SECONDS = 120
_TIMEOUT = urllib3.Timeout(connect=2, read=15)
_MAX_CONNECTIONS = 32


class ApiError(Failure):
    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status  # None if no server answered

    @property
    def reason(self) -> str:
        return str(self).partition(": ")[2] if self.status else str(self)

    @property
    def is_temporary(self) -> bool:
        """Whether the same request may succeed in a moment."""
        return self.status in (None, 409, 429, 502, 503, 504)


class Api:
    def __init__(self, kubeconfig: str, host: str, addresses: list[str], port: int = 6443) -> None:
        self._host, self._addresses, self._port = host, list(dict.fromkeys(addresses)), port
        config = yaml.safe_load(kubeconfig)
        cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._tls.load_verify_locations(cadata=_decoded(cluster["certificate-authority-data"]))
        with tempfile.NamedTemporaryFile("w", dir=paths.JOBS.parent) as pair:
            for key in ("client-certificate-data", "client-key-data"):
                print(_decoded(user[key]), file=pair, flush=True)
            self._tls.load_cert_chain(pair.name)
        self._pool = connect(self._addresses[0], port, host, self._tls)

    def get(self, path: str) -> Any:
        return self.call("GET", path)

    def find(self, path: str) -> Any:
        """Gets an object, or None if it does not exist."""
        return self._call_ignoring_404("GET", path)

    def items(self, path: str) -> list[Any]:
        """Lists a collection. The list is empty if the cluster does not know the kind yet."""
        return list((self.find(path) or {}).get("items") or [])

    def metadata(self, path: str) -> Iterator[Any]:
        """Lists only the metadata of a collection's items, page by page."""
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
        self._call_ignoring_404("DELETE", path)

    def answers(self) -> bool:
        with suppress(ApiError):
            return bool(self.get(f"{NODES}?limit=1"))
        return False

    def call(
        self, method: str, path: str, body: object = None, kind: str = _JSON, accept: str = _JSON
    ) -> Any:
        url, content = path, None
        if body is not None:
            # Otherwise the server drops a field that it does not know, and reports success.
            url += f"{'&' if '?' in path else '?'}fieldValidation=Strict"
            content = json_that_is_yaml(body)
        headers = {"Host": f"{self._host}:{self._port}", "Content-Type": kind, "Accept": accept}
        try:
            status, answer = self._send(method, url, content, headers)
            if status < 300:
                return json.loads(answer)
        except (urllib3.exceptions.HTTPError, ValueError) as error:
            cause = error.__context__ or error  # without the names of urllib3's objects
            raise ApiError(f"The API at {self._host} does not answer: {cause}") from None
        raise ApiError(f"{method} {path}: {_reason(answer)}", status)

    def _call_ignoring_404(self, method: str, path: str) -> Any:
        try:
            return self.call(method, path)
        except ApiError as error:
            if error.status != 404:
                raise
        return None

    def _send(
        self, method: str, url: str, content: bytes | None, headers: dict[str, str]
    ) -> tuple[int, bytes]:
        """Sends a request to the first address that answers. Returns the status and the body."""
        # A reused connection gets one extra attempt, because its server may have restarted.
        attempts = len(self._addresses) + (1 if self._pool.num_requests else 0)
        while True:
            pool, attempts = self._pool, attempts - 1
            try:
                response = pool.urlopen(method, url, content, headers)
            except urllib3.exceptions.HTTPError as error:
                self._fail_over_from(pool)
                # If a new connection hangs, etcd is down, and the other servers would hang too.
                is_timeout = isinstance(error, urllib3.exceptions.ReadTimeoutError)
                if not attempts or (is_timeout and attempts < len(self._addresses)):
                    raise
            else:
                if response.status >= 500:
                    self._fail_over_from(pool)
                return response.status, response.data

    def _fail_over_from(self, failed: urllib3.HTTPSConnectionPool) -> None:
        """Switches to the next address, unless another thread already has."""
        if failed is self._pool:
            self._addresses = [*self._addresses[1:], self._addresses[0]]
            self._pool = connect(self._addresses[0], self._port, self._host, self._tls)


def client(lab: Lab) -> Api:
    """A client for the lab's API. It does not connect until it is used."""
    # A new helper has no load balancer yet. Before the install, the nodes would only time out.
    direct = [node["ip"] for node in control_plane(lab)]
    addresses = lab["api"] + (direct if state.load().is_installed else [])
    # Users can replace the certificate of `api`, but not that of `api-int`.
    return Api(state.credentials()["kubeconfig"], f"api-int.{lab['zone']}", addresses)


def await_api(lab: Lab) -> Api:
    """Waits until the lab's API answers, and returns a client for it."""
    api = client(lab)
    if not wait_for(api.answers, _API_WAIT_SECONDS):
        raise Failure(
            f"The cluster's API has not answered for {_API_WAIT_SECONDS} s. "
            "okd-infra status says why. okd-infra start starts a stopped cluster; "
            "one that is half destroyed needs pulumi destroy again."
        )
    return api


def connect(address: str, port: int, host: str, tls: ssl.SSLContext) -> urllib3.HTTPSConnectionPool:
    """Connections to `address`, whose certificate must be valid for the name `host`."""
    return urllib3.HTTPSConnectionPool(
        address,
        port,
        server_hostname=host,
        ssl_context=tls,
        timeout=_TIMEOUT,
        maxsize=_MAX_CONNECTIONS,
        retries=False,
    )


def also_trusting(kubeconfig: str, ca_bundle: str) -> str:
    """The kubeconfig with the CA certificates of `ca_bundle` (PEM) added."""
    config, key = yaml.safe_load(kubeconfig), "certificate-authority-data"
    cluster = config["clusters"][0]["cluster"]
    both = f"{_decoded(cluster[key]).strip()}\n{ca_bundle}"
    cluster[key] = base64.b64encode(both.encode()).decode()
    return yaml.safe_dump(config)


def seconds(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp.replace("Z", "+00:00")).timestamp()


def created_at(resource: Any) -> float:
    return seconds(resource["metadata"]["creationTimestamp"])


def annotation(resource: Any, key: str) -> str | None:
    """An annotation's value. None if it is not set, or if `resource` is None."""
    value: str | None = (resource or {}).get("metadata", {}).get("annotations", {}).get(key)
    return value


def is_bound(volume: Any) -> bool:
    return bool(volume.get("status", {}).get("phase") == "Bound")


def pvc_name(volume: Any) -> str:
    """The NAMESPACE/NAME of the PVC that a volume is bound to."""
    return "{namespace}/{name}".format_map(volume["spec"]["claimRef"])


def _decoded(data: str) -> str:
    return base64.b64decode(data).decode()


def _reason(body: bytes) -> str:
    try:
        status = json.loads(body)
        causes = [cause["message"] for cause in status.get("details", {}).get("causes", [])]
        return " ".join([status["message"], *(c for c in causes if c not in status["message"])])
    except (ValueError, KeyError):
        return body.decode(errors="replace")[:200]
