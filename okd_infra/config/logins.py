"""The settings of logins by LDAP and OpenID Connect."""

import re
from typing import Annotated, Literal

from okd_infra.config import cluster_values as c
from okd_infra.config import on_change as on
from okd_infra.config import values as v
from okd_infra.config.ldap import BindName, DistinguishedName, Url
from okd_infra.config.section import Section
from okd_infra.errors import Invalid, quoted

_MEMBERS = {name.lower(): name for name in ("member", "uniqueMember", "memberUid")}


def _issuer(value: str) -> str:
    host, path = r"([\w.-]+|\[[0-9A-Fa-f:.]+\])(:[0-9]{1,5})?", r"(/[\w.~%/:@+=,-]*)?"
    if not re.fullmatch(f"https://{host}{path}", value, re.ASCII):
        raise Invalid(f"{quoted(value)} is not an https URL without a query", "copy the issuer URL")
    return value.removesuffix("/.well-known/openid-configuration")


Issuer = Annotated[str, v.parsed_by(_issuer)]
Scope = Annotated[str, v.matching(r"[!#-\[\]-~]+", "one scope", "list each as an item of its own")]
Members = Annotated[
    Literal["member", "uniqueMember", "memberUid"],
    v.parsed_by(lambda value: _MEMBERS.get(value.lower(), value)),
]

_LDAP = on.update("Updates the LDAP login, and copies its groups again.")
_OIDC = on.update("Updates the OIDC login. The OAuth server rolls out.")
_PROVIDER = on.creates(
    "Adds this login. The OAuth server rolls out.",
    "Removes this login. Its users leave its groups, and their sessions end.",
)


class LdapSettings(Section):
    url: Annotated[Url, _LDAP]
    """`ldaps://HOST/BASE_DN?ATTRIBUTE?SCOPE?(FILTER)`. With `ldap://`, StartTLS is used."""
    insecure: Annotated[v.Flag, _LDAP] = False
    """No TLS, for an `ldap://` server without it. Passwords cross the network in clear text."""
    bind_dn: Annotated[BindName | None, _LDAP] = None
    """The DN or `USER@DOMAIN` that searches, with `ldapBindPassword`. Default: anonymous."""
    groups_dn: Annotated[
        DistinguishedName | None,
        on.creates(
            "The cluster's LDAP groups become those found there.",
            "Deletes the groups that were copied from LDAP.",
        ),
    ] = None
    """The DN below which the groups are. They are copied to the cluster every hour."""
    group_members: Annotated[Members, _LDAP] = "member"
    """The attribute in which a group lists its members."""


class OidcSettings(Section):
    issuer: Annotated[
        Issuer,
        on.update("Updates the OIDC login. Its users leave their groups until their next login."),
    ]
    """The provider's issuer URL."""
    client_id: Annotated[c.Line, _OIDC]
    """This cluster's client id at the provider. The client's secret is `oidcClientSecret`."""
    groups_claim: Annotated[c.Line, _OIDC] = "groups"
    """The claim that lists a user's groups."""
    scopes: Annotated[tuple[Scope, ...], v.Many, _OIDC] = ()
    """Scopes to request besides `openid`. Default: `email`, `profile`, and `groups` if offered."""


class LoginSettings(Section):
    ldap: Annotated[LdapSettings | None, _PROVIDER] = None
    """A directory, such as FreeIPA."""
    oidc: Annotated[OidcSettings | None, _PROVIDER] = None
    """An OpenID Connect provider."""
    admin_group: Annotated[
        c.Line | None,
        on.update(
            "Makes this group cluster-admin, in place of any earlier one.",
            "The group is no longer cluster-admin.",
        ),
    ] = None
    """The group whose members are cluster administrators."""
