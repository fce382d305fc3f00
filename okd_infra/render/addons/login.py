"""The `login` preset: logins by LDAP and OpenID Connect."""

from collections.abc import Iterator
from typing import Any

from okd_infra.config.ldap import search_of
from okd_infra.config.logins import LdapSettings, OidcSettings
from okd_infra.config.models import Secrets
from okd_infra.onhelper.protocol import (
    LDAP_PROVIDER,
    LOGIN_TRUST,
    OIDC_PROVIDER,
    Addon,
    Ldap,
    Login,
)
from okd_infra.plan import Plan
from okd_infra.render.addons import parts

_NAMESPACE = "openshift-config"
_LDAP, _OIDC = "okd-infra-ldap", "okd-infra-oidc"  # Secrets
_NAME_ATTRIBUTES = "uid", "cn", "mail", "sAMAccountName", "userPrincipalName"
_GROUP_FILTERS = {
    "member": "(|(objectClass=groupOfNames)(objectClass=group)(objectClass=groupOfMembers))",
    "uniqueMember": "(objectClass=groupOfUniqueNames)",
    "memberUid": "(objectClass=posixGroup)",
}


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
        objects.append(
            parts.kubernetes_object("v1", "ConfigMap", LOGIN_TRUST, data={"ca.crt": bundle})
        )
    if given.admin_group:
        group = {"apiGroup": parts.RBAC, "kind": "Group", "name": given.admin_group}
        objects.append(parts.binding("okd-infra-admin-group", "cluster-admin", group))
    yield parts.addon("login", "login", _NAMESPACE) | {"objects": objects}


def request(plan: Plan, secrets: Secrets) -> Login | None:
    if not (given := plan.settings.login):
        return None
    providers, ldap, bundle = [], None, plan.settings.cluster.trust_bundle
    if given.ldap:
        ca = None if given.ldap.insecure else bundle  # OpenShift refuses a CA with `insecure`
        details = _ldap(given.ldap) | _trust(ca)
        providers.append({"name": LDAP_PROVIDER, "type": "LDAP", "ldap": details})
        config = _sync_config(given.ldap, secrets.ldap_bind_password or "")
        ldap = Ldap(config=config, authority=ca, has_groups=bool(given.ldap.groups_dn))
    if given.oidc:
        details = _oidc(given.oidc) | _trust(bundle)
        providers.append({"name": OIDC_PROVIDER, "type": "OpenID", "openID": details})
    return Login(
        providers=[provider | {"mappingMethod": "claim"} for provider in providers],
        ldap=ldap,
        issuer=given.oidc.issuer if given.oidc else None,
        admin_group=given.admin_group,
        has_own_scopes=bool(given.oidc and given.oidc.scopes),
    )


def _trust(bundle: str | None) -> dict[str, Any]:
    return {"ca": {"name": LOGIN_TRUST}} if bundle else {}


def _name_attributes(given: LdapSettings) -> list[str]:
    """The attributes that may hold a user name. LDAP ignores their case, but OpenShift does not."""
    typed = search_of(given.url).attribute
    return [
        typed,
        *(name for name in _NAME_ATTRIBUTES if name != typed and name.lower() == typed.lower()),
    ]


def _ldap(given: LdapSettings) -> dict[str, Any]:
    names = _name_attributes(given)
    attributes = {"id": ["dn"], "preferredUsername": names, "name": ["cn"], "email": ["mail"]}
    login = {"bindDN": given.bind_dn, "bindPassword": {"name": _LDAP}} if given.bind_dn else {}
    return {"url": given.url, "insecure": given.insecure, "attributes": attributes, **login}


def _oidc(given: OidcSettings) -> dict[str, Any]:
    names = ["preferred_username", "email"]
    claims = {"preferredUsername": names, "name": ["name"], "email": ["email"]}
    scopes = given.scopes or ("email", "profile")  # the helper adds groups, where it is offered
    return {
        "issuer": given.issuer,
        "clientID": given.client_id,
        "clientSecret": {"name": _OIDC},
        "extraScopes": [scope for scope in scopes if scope != "openid"],
        "claims": claims | {"groups": [given.groups_claim]},
    }


def _sync_config(given: LdapSettings, password: str) -> dict[str, Any]:
    url, search = search_of(given.url), {"scope": "sub", "derefAliases": "never"}
    login = {"bindDN": given.bind_dn, "bindPassword": password} if given.bind_dn else {}
    # Active Directory gives at most 1,000 entries at once.
    groups = {"baseDN": given.groups_dn or url.base, "pageSize": 500}
    is_by_uid = given.group_members == "memberUid"  # the others list their members' DNs
    user_search = {"scope": url.scope, "filter": url.filter} if is_by_uid else {}
    return {
        "kind": "LDAPSyncConfig",
        "apiVersion": "v1",
        "url": url.server,
        "insecure": given.insecure,
        **login,
        "rfc2307": {
            "groupsQuery": {**groups, "filter": _GROUP_FILTERS[given.group_members], **search},
            "groupUIDAttribute": "cn",
            "groupNameAttributes": ["cn"],
            "groupMembershipAttributes": [given.group_members],
            "usersQuery": {"baseDN": url.base, **search, **user_search},
            "userUIDAttribute": "uid" if is_by_uid else "dn",
            "userNameAttributes": _name_attributes(given),
            # A member may be another group, a host or a service.
            "tolerateMemberNotFoundErrors": True,
            "tolerateMemberOutOfScopeErrors": True,
        },
    }
