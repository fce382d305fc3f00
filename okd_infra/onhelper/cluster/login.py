"""Tests a password as `oc login` does, and leaves no session behind.

It connects to the plan's ingress addresses, so it needs neither DNS nor a web proxy.
"""

from __future__ import annotations

import base64
import hashlib
import itertools
import ssl
from collections.abc import Callable, Collection
from typing import Any
from urllib.parse import parse_qs, urlsplit

import urllib3

from ..host.system import Failure, Progress, say, wait_for
from ..protocol import Lab
from . import health, kube

_ROUTE = "/apis/route.openshift.io/v1/namespaces/openshift-authentication/routes/oauth-openshift"
_OAUTH = f"{kube.CONFIG}/oauths/cluster"
_OPERATOR = f"{kube.CONFIG}/clusteroperators/authentication"
_BUNDLES = "/api/v1/namespaces/openshift-config-managed/configmaps"
_SESSIONS = "/apis/oauth.openshift.io/v1/oauthaccesstokens"
_AUTHORIZE = "/oauth/authorize?client_id=openshift-challenging-client&response_type=token"
_SESSION_PREFIX = "sha256~"
_PARTIAL_CHAIN = 0x80000  # ssl names this flag from Python 3.10 on
_ROLLOUT_SECONDS = 900
_NOTICE_SECONDS = 60  # for the operator to begin a roll-out


def verify_password(api: kube.Api, lab: Lab, name: str, password: str) -> None:
    """Waits until the OAuth server accepts the password, and then logs out again."""
    addresses, sessions = itertools.cycle(lab["ingress"]), []

    def attempt() -> None:
        sessions.append(_log_in(api, next(addresses), name, password))

    if reason := _retry(attempt, f"waiting for {name} to be able to log in"):
        raise Failure(
            f"{name} cannot log in after {_ROLLOUT_SECONDS} s: {reason}\n"
            "See okd-infra status. The next pulumi up tries again, and kubeadmin stays until then."
        )
    path = f"{_SESSIONS}/{_token_object_name(sessions[0])}"
    if reason := _retry(lambda: api.delete(path), f"logging {name} out"):
        raise Failure(f"{name} has logged in, but its session cannot be ended: {reason}")
    say(f"{name} has logged in")


def end_sessions(api: kube.Api, names: Collection[str]) -> None:
    """Deletes these users' tokens, which would stay valid for a day after a password change."""

    def delete_tokens() -> None:
        for token in api.get(_SESSIONS).get("items") or ():
            if token["userName"] in names:
                api.delete(f"{_SESSIONS}/{token['metadata']['name']}")

    users = ", ".join(sorted(names))
    if names and (reason := _retry(delete_tokens, f"logging {users} out")):
        raise Failure(f"The sessions of {users} cannot be ended: {reason}\nRun pulumi up again.")


def providers(api: kube.Api) -> dict[str, Any]:
    listed = api.get(_OAUTH).get("spec", {}).get("identityProviders") or []
    return {provider["name"]: provider for provider in listed}


def set_providers(api: kube.Api, names: Collection[str], wanted: list[Any]) -> bool:
    """Replaces the identity providers in `names` with `wanted`. Returns whether they changed."""
    oauth = api.get(_OAUTH)
    listed = oauth.get("spec", {}).get("identityProviders") or []
    others = [provider for provider in listed if provider["name"] not in names]
    if [provider for provider in listed if provider["name"] in names] == wanted:
        return False  # reordering would restart the OAuth server needlessly
    precondition = {"resourceVersion": oauth["metadata"]["resourceVersion"]}
    change = {"metadata": precondition, "spec": {"identityProviders": others + wanted}}
    return bool(api.patch(_OAUTH, change)["spec"] != oauth.get("spec"))


def await_start_of_rollout(api: kube.Api) -> None:
    """Waits for the operator to notice a change. At first it reports the previous roll-out."""
    wait_for(lambda: health.problem(api.get(_OPERATOR), {"Progressing": False}), _NOTICE_SECONDS)


def await_rollout(api: kube.Api) -> None:
    """Waits until all OAuth replicas are new. A successful login has tested only one of them."""

    def check() -> None:
        if problem := health.problem(api.get(_OPERATOR), {"Progressing": False}):
            raise Failure(problem)

    if reason := _retry(check, "waiting for the OAuth server's other replicas"):
        say(f"note: operator authentication is {reason}")


def _retry(attempt: Callable[[], None], what: str) -> Failure | None:
    """Retries for as long as a roll-out may take. Returns the last error, or None on success."""
    return Progress().retry(attempt, what, _ROLLOUT_SECONDS)


def _log_in(api: kube.Api, address: str, name: str, password: str) -> str:
    host = api.get(_ROUTE)["spec"]["host"]  # an administrator can change it
    headers = {"Host": host, "X-CSRF-Token": "1"}
    credentials = base64.b64encode(f"{name}:{password}".encode()).decode()
    headers["Authorization"] = f"Basic {credentials}"
    try:
        with kube.connect(address, 443, host, _tls_context(api)) as pool:
            response = pool.urlopen("GET", _AUTHORIZE, headers=headers, redirect=False)
    except (ssl.SSLError, urllib3.exceptions.HTTPError) as error:
        cause = error.__context__ or error
        raise Failure(f"the helper cannot reach {host} at {address}:443: {cause}") from None
    granted = parse_qs(urlsplit(response.headers.get("Location", "")).fragment)
    if "access_token" in granted:
        return granted["access_token"][0]
    reason = {
        401: "the OAuth server does not know that name and password",
        503: "no OAuth server is running",
    }.get(response.status, " ".join(response.data[:300].decode(errors="replace").split()))
    raise Failure(f"{host} at {address}:443 answers {response.status}: {reason}")


def _tls_context(api: kube.Api) -> ssl.SSLContext:
    """Trusts the certificates that the cluster says it serves. A user's chain may lack its root."""
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.verify_flags |= _PARTIAL_CHAIN
    tls.load_default_certs()
    for name in ("default-ingress-cert", "oauth-serving-cert"):
        if bundle := api.find(f"{_BUNDLES}/{name}"):
            tls.load_verify_locations(cadata=bundle["data"]["ca-bundle.crt"])
    return tls


def _token_object_name(session: str) -> str:
    digest = hashlib.sha256(session.removeprefix(_SESSION_PREFIX).encode()).digest()
    return _SESSION_PREFIX + base64.urlsafe_b64encode(digest).decode().rstrip("=")
