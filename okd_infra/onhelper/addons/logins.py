"""Sets up LDAP and OpenID Connect logins. An add-on applies their Secrets."""

from __future__ import annotations

import copy
from typing import Any

from ..cluster import kube, login, users
from ..host.system import Failure
from ..protocol import ADMINS_PROVIDER, LDAP_PROVIDER, OIDC_PROVIDER, InternetAccess, Ldap, Login
from . import directory, groups, oidc


def prepare(
    api: kube.Api, request: Login | None, last: Login | None, zone: str, web: InternetAccess
) -> list[Any]:
    """Tests the identity providers, syncs their groups, and returns them for the OAuth config.

    Nothing changes until the tests have passed. `last` is the request of the previous update.
    """
    if not request:
        _remove_unwanted(api, None, last)
        return []
    providers = copy.deepcopy(request["providers"])
    for client in (each["openID"] for each in providers if each["name"] == OIDC_PROVIDER):
        is_own = request.get("has_own_scopes", False)
        client["extraScopes"] = oidc.scopes(client, zone, web, are_set_by_user=is_own)
    ldap, group = request["ldap"], request["admin_group"]
    listed = directory.groups(ldap) if ldap else {}
    if group and not request["issuer"] and group not in listed:
        raise Failure(
            f"login.adminGroup: the directory has no group {group}. "
            f"It has: {', '.join(sorted(listed)) or 'none'}. "
            "Check login.ldap.groupsDn and groupMembers."
        )
    _remove_unwanted(api, request, last)
    if ldap:
        _copy_groups(api, request, ldap, listed)
    return providers


def apply_providers(api: kube.Api, providers: list[Any]) -> None:
    _set_providers(api, {LDAP_PROVIDER, OIDC_PROVIDER}, providers)


def sync_groups(api: kube.Api, request: Login, ldap: Ldap) -> None:
    if ldap["has_groups"]:
        groups.adopt(api, [ldap["config"]["url"]])
    _copy_groups(api, request, ldap, directory.groups(ldap))


def _remove_unwanted(api: kube.Api, request: Login | None, last: Login | None) -> None:
    """Removes each provider that is no longer wanted, with its users' sessions and groups."""
    present = login.providers(api)
    wanted = {each["name"]: each for each in request["providers"]} if request else {}
    ldap, earlier = request["ldap"] if request else None, last["ldap"] if last else None
    if urls := [each["config"]["url"] for each in (ldap, earlier) if each and each["has_groups"]]:
        if LDAP_PROVIDER in present:
            urls.append(present[LDAP_PROVIDER]["ldap"]["url"])
        groups.adopt(api, urls)
    if not ldap and (earlier or LDAP_PROVIDER in present):
        groups.copy_from_ldap(api, {}, "", None, is_only_provider=True)
    if OIDC_PROVIDER in present and _issuer(present) != _issuer(wanted):
        groups.remove_oidc_members(api)
    if leaving := ({LDAP_PROVIDER, OIDC_PROVIDER} & present.keys()) - wanted.keys():
        known = users.by_name(api, users.USERS)
        affected = [name for name, user in known.items() if users.providers_of(user) & leaving]
        login.end_sessions(api, affected)
        _set_providers(api, leaving, [])


def _copy_groups(api: kube.Api, request: Login, ldap: Ldap, listed: directory.Groups) -> None:
    # The provider of finish.admins does not count, because all of its names are reserved already.
    others = login.providers(api).keys() - {LDAP_PROVIDER, ADMINS_PROVIDER}
    url, is_only = ldap["config"]["url"], not (others or request["issuer"])
    groups.copy_from_ldap(api, listed, url, request["admin_group"], is_only_provider=is_only)


def _set_providers(api: kube.Api, names: set[str], providers: list[Any]) -> None:
    if login.set_providers(api, names, providers):
        login.await_start_of_rollout(api)
        login.await_rollout(api)


def _issuer(providers: dict[str, Any]) -> str:
    return str(providers.get(OIDC_PROVIDER, {}).get("openID", {}).get("issuer", "")).rstrip("/")
