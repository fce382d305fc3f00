"""The settings of logins by LDAP and OpenID Connect."""

import re
from typing import Annotated, Literal

from okd_infra.config import cluster_values as c
from okd_infra.config import values as v
from okd_infra.config.ldap import BindName, DistinguishedName, Url
from okd_infra.config.section import Section
from okd_infra.errors import Invalid, quoted

_MEMBERS = {name.lower(): name for name in ("member", "uniqueMember", "memberUid")}


def _issuer(value: str) -> str:
    host, path = r"([\w.-]+|\[[0-9A-Fa-f:.]+\])(:[0-9]{1,5})?", r"(/[\w.~%/:@+=,-]*)?"
    if not re.fullmatch(f"https://{host}{path}", value, re.ASCII):
        raise Invalid(f"{quoted(value)} is not an https URL without a query", "copy the issuer's")
    return value.removesuffix("/.well-known/openid-configuration")


Issuer = Annotated[str, v.parsed_by(_issuer)]
Scope = Annotated[str, v.matching(r"[!#-\[\]-~]+", "one scope", "list each as an item of its own")]
Members = Annotated[
    Literal["member", "uniqueMember", "memberUid"],
    v.parsed_by(lambda value: _MEMBERS.get(value.lower(), value)),
]


class LdapSettings(Section):
    url: Url
    """`ldaps://HOST/BASE_DN?ATTRIBUTE?SCOPE?(FILTER)`. With `ldap://`, StartTLS is used."""
    insecure: v.Flag = False
    """No TLS, for an `ldap://` server without it. Passwords cross the network in clear text."""
    bind_dn: BindName | None = None
    """The DN or `USER@DOMAIN` that searches, with `ldapBindPassword`. Default: anybody."""
    groups_dn: DistinguishedName | None = None
    """Where the groups are. They are copied to the cluster every hour."""
    group_members: Members = "member"
    """The attribute in which a group lists its members."""


class OidcSettings(Section):
    issuer: Issuer
    """The provider's issuer URL."""
    client_id: c.Line
    """This cluster's client there, whose secret is `oidcClientSecret`."""
    groups_claim: c.Line = "groups"
    """The claim that lists a user's groups."""
    scopes: Annotated[tuple[Scope, ...], v.Many] = ()
    """Asked for beside `openid`. Default: `email`, `profile`, and `groups` where it is offered."""


class LoginSettings(Section):
    ldap: LdapSettings | None = None
    """A directory, such as FreeIPA."""
    oidc: OidcSettings | None = None
    """An OpenID Connect provider."""
    admin_group: c.Line | None = None
    """The group whose members are cluster administrators."""
