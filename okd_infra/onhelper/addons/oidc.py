"""Tests an OpenID Connect provider as the cluster will use it, before the cluster is changed."""

from __future__ import annotations

import http.client
import json
import secrets
import urllib.error
from typing import Any
from urllib.parse import parse_qs, urlencode, urlsplit

from ..host import downloads
from ..host.system import Failure, say
from ..protocol import OIDC_PROVIDER, InternetAccess


def scopes(client: Any, zone: str, web: InternetAccess, *, are_set_by_user: bool) -> list[str]:
    """The scopes to request. `client` is the openID part of an identity provider."""
    metadata, wanted = _discover(client["issuer"], web), list(client["extraScopes"])

    def refusal(names: list[str]) -> str | None:
        return _refusal(metadata["authorization_endpoint"], client["clientID"], names, zone, web)

    if are_set_by_user:
        if reason := refusal(wanted):
            raise Failure(
                f"login.oidc.scopes: the provider refuses {' '.join(wanted)}: {reason}. "
                "Allow them for the client, or list others."
            )
    elif "groups" in (metadata.get("scopes_supported") or ()):
        # Keycloak lists all of a realm's scopes, and refuses a login for one that the client lacks.
        if reason := refusal([*wanted, "groups"]):
            say(f"note: login.oidc: the client may not ask for the scope groups: {reason}")
        else:
            wanted.append("groups")
    return wanted


def _discover(issuer: str, web: InternetAccess) -> Any:
    """Fetches and checks the provider's metadata, as cluster-authentication-operator does."""
    url = f"{issuer.rstrip('/')}/.well-known/openid-configuration"
    try:
        with downloads.open_url(url, web, follows_redirects=False) as response:
            metadata = dict(json.load(response))
    except (OSError, ValueError, TypeError, http.client.HTTPException) as error:
        fix = "Check it; its CA belongs in cluster.trustBundle."
        if isinstance(error, urllib.error.HTTPError) and (target := error.headers["Location"]):
            fix = f"The cluster follows no redirect, and this one leads to {target}."
        raise Failure(f"login.oidc.issuer: {url} describes no provider: {error}. {fix}") from None
    for key in ("authorization_endpoint", "token_endpoint", "userinfo_endpoint"):
        value = str(metadata.get(key) or "")
        if not value.startswith("https://") and (value or key != "userinfo_endpoint"):
            raise Failure(
                f"login.oidc.issuer: {url} gives {value or 'nothing'} as its {key}, and the "
                "cluster needs an https URL. Set the provider's public address."
            )
    return metadata


def _refusal(
    endpoint: str, client: str, wanted: list[str], zone: str, web: InternetAccess
) -> str | None:
    """Why the provider refuses these scopes, if it does. It says so in a redirect at login."""
    query = {
        "client_id": client,
        "response_type": "code",
        "redirect_uri": f"https://oauth-openshift.apps.{zone}/oauth2callback/{OIDC_PROVIDER}",
        "scope": " ".join(["openid", *wanted]),
        "state": secrets.token_hex(16),
    }
    url = f"{endpoint}{'&' if '?' in endpoint else '?'}{urlencode(query)}"
    try:
        downloads.open_url(url, web, follows_redirects=False).close()
    except urllib.error.HTTPError as error:
        answer = parse_qs(urlsplit(error.headers.get("Location", "")).query)
        if answer.get("error") == ["invalid_scope"]:
            return answer.get("error_description", answer["error"])[0]
    except (OSError, http.client.HTTPException):
        pass  # only browsers have to reach this address
    return None
