"""The types that describe LDAP and OpenID Connect logins, and Argo CD's access."""

from __future__ import annotations

from typing import Any, TypedDict

ADMINS_PROVIDER = "okd-infra-admins"
LDAP_PROVIDER, OIDC_PROVIDER = "okd-infra-ldap", "okd-infra-oidc"
# Config maps that hold cluster.trustBundle. The helper adds the public CAs to them.
LOGIN_TRUST, GIT_TRUST = "okd-infra-login-authority", "argocd-tls-certs-cm"


class Ldap(TypedDict):
    config: dict[str, Any]  # for oc adm groups
    authority: str | None  # the CA bundle
    has_groups: bool


class OwnScopes(TypedDict, total=False):  # not in a request that 0.2.0 saved
    has_own_scopes: bool


class Login(OwnScopes):
    providers: list[Any]
    ldap: Ldap | None
    issuer: str | None
    admin_group: str | None


class Argo(TypedDict):
    known_hosts: list[str]
    admins: list[str]
    admin_group: str | None
