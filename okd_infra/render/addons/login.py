"""Logins by LDAP and OpenID Connect."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote, urlsplit

from okd_infra.config.logins import LdapSettings, OidcSettings
from okd_infra.config.models import Secrets
from okd_infra.onhelper.protocol import Addon, Ldap, Login
from okd_infra.plan import Plan
from okd_infra.render.addons import parts

_NAMESPACE = "openshift-config"
_LDAP, _OIDC, _AUTHORITY = "okd-infra-ldap", "okd-infra-oidc", "okd-infra-login-authority"


def addons(plan: Plan, secrets: Secrets) -> Iterator[Addon]:
    if not (given := plan.settings.login):
        return
    objects = []
    if given.ldap and given.ldap.bind_dn:
        objects.append(
            parts.secret(_LDAP, _NAMESPACE, {"bindPassword": secrets.ldap_bind_password or ""})
        )
    if given.oidc:
        objects.append(
            parts.secret(_OIDC, _NAMESPACE, {"clientSecret": secrets.oidc_client_secret or ""})
        )
    if bundle := plan.settings.cluster.trust_bundle:
        objects.append(parts.thing("v1", "ConfigMap", _AUTHORITY, data={"ca.crt": bundle}))
    if given.admin_group:
        group = {"apiGroup": parts.RBAC, "kind": "Group", "name": given.admin_group}
        objects.append(parts.binding("okd-infra-admin-group", "cluster-admin", group))
    yield parts.addon("login", "login", _NAMESPACE) | {"objects": objects}


def request(plan: Plan, secrets: Secrets) -> Login | None:
    if not (given := plan.settings.login):
        return None
    bundle = plan.settings.cluster.trust_bundle
    trust = {"ca": {"name": _AUTHORITY}} if bundle else {}
    providers, ldap = [], None
    if given.ldap:
        providers.append({"name": _LDAP, "type": "LDAP", "ldap": _ldap(given.ldap) | trust})
        config = _sync_config(given.ldap, secrets.ldap_bind_password or "")
        ldap = Ldap(config=config, authority=bundle, has_groups=bool(given.ldap.groups_dn))
    if given.oidc:
        providers.append({"name": _OIDC, "type": "OpenID", "openID": _oidc(given.oidc) | trust})
    return Login(
        providers=[provider | {"mappingMethod": "claim"} for provider in providers],
        ldap=ldap,
        issuer=given.oidc.issuer if given.oidc else None,
        admin_group=given.admin_group,
    )


def _name_attribute(given: LdapSettings) -> str:
    return urlsplit(given.url).query.partition("?")[0].partition(",")[0] or "uid"


def _ldap(given: LdapSettings) -> dict[str, Any]:
    names = [_name_attribute(given)]
    attributes = {"id": ["dn"], "preferredUsername": names, "name": ["cn"], "email": ["mail"]}
    login = {"bindDN": given.bind_dn, "bindPassword": {"name": _LDAP}} if given.bind_dn else {}
    return {"url": given.url, "insecure": False, "attributes": attributes, **login}


def _oidc(given: OidcSettings) -> dict[str, Any]:
    names = ["preferred_username", "email"]
    claims = {"preferredUsername": names, "name": ["name"], "email": ["email"]}
    return {
        "issuer": given.issuer,
        "clientID": given.client_id,
        "clientSecret": {"name": _OIDC},
        "extraScopes": ["email", "profile"],
        "claims": claims | {"groups": [given.groups_claim]},
    }


def _sync_config(given: LdapSettings, password: str) -> dict[str, Any]:
    """For groups that list their members' DNs, as FreeIPA's and Active Directory's do."""
    url, search = urlsplit(given.url), {"scope": "sub", "derefAliases": "never"}
    users, kinds = unquote(url.path[1:]), "(|(objectClass=groupOfNames)(objectClass=group))"
    login = {"bindDN": given.bind_dn, "bindPassword": password} if given.bind_dn else {}
    return {
        "kind": "LDAPSyncConfig",
        "apiVersion": "v1",
        "url": f"{url.scheme}://{url.netloc}",
        "insecure": False,
        **login,
        "rfc2307": {
            "groupsQuery": {"baseDN": given.groups_dn or users, "filter": kinds, **search},
            "groupUIDAttribute": "cn",
            "groupNameAttributes": ["cn"],
            "groupMembershipAttributes": ["member"],
            "usersQuery": {"baseDN": users, **search},
            "userUIDAttribute": "dn",
            "userNameAttributes": [_name_attribute(given)],
            # A member may be another group, a host or a service.
            "tolerateMemberNotFoundErrors": True,
            "tolerateMemberOutOfScopeErrors": True,
        },
    }
