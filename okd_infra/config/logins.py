"""The settings of logins by LDAP and OpenID Connect."""

import re
from typing import Annotated
from urllib.parse import unquote, urlsplit

from okd_infra.config import cluster_values as c
from okd_infra.config.section import Section
from okd_infra.config.values import parsed_by
from okd_infra.errors import Invalid, quoted

_NAMES = r"[A-Za-z][\w-]*=[^,=\s][^,]*"


def _distinguished_name(value: str) -> str:
    if not (
        value.isprintable() and re.fullmatch(rf"{_NAMES}(, ?{_NAMES})*", value.replace("\\,", ""))
    ):
        fix = "write one such as cn=groups,dc=lab,dc=example; inside { }, put it in quotes"
        raise Invalid(f"{quoted(value)} is not a distinguished name", fix)
    return value


def _ldap_url(value: str) -> str:
    fix = "write ldaps://HOST/BASE_DN?ATTRIBUTE, such as ldaps://ipa/cn=users,dc=lab?uid"
    if not re.fullmatch(
        r"ldaps?://[\w.-]+(:[0-9]{1,5})?/[^?#]+(\?[\w,-]*(\?(sub|one)?(\?\(.*\))?)?)?", value
    ):
        raise Invalid(f"{quoted(value)} is not an LDAP URL with a base", fix)
    _distinguished_name(unquote(urlsplit(value).path[1:]))
    return value


def _issuer(value: str) -> str:
    """Kept to the letter: a token's issuer is compared with it, final slash and all."""
    if not re.fullmatch(r"https://[\w.-]+(:[0-9]{1,5})?(/[\w.~%/-]*)?", value, re.ASCII):
        raise Invalid(f"{quoted(value)} is not an https URL without a query", "copy the issuer's")
    return value.removesuffix("/.well-known/openid-configuration")


DistinguishedName = Annotated[str, parsed_by(_distinguished_name)]
LdapUrl = Annotated[str, parsed_by(_ldap_url)]
Issuer = Annotated[str, parsed_by(_issuer)]


class LdapSettings(Section):
    url: LdapUrl
    """`ldaps://HOST/BASE_DN?ATTRIBUTE`. With `ldap://`, StartTLS is used."""
    bind_dn: DistinguishedName | None = None
    """Who searches, with the `ldapBindPassword` secret. Default: anybody."""
    groups_dn: DistinguishedName | None = None
    """Where the groups are. They are copied to the cluster every hour."""


class OidcSettings(Section):
    issuer: Issuer
    """The provider's issuer URL."""
    client_id: c.Line
    """This cluster's client there, whose secret is `oidcClientSecret`."""
    groups_claim: c.Line = "groups"
    """The claim that lists a user's groups."""


class LoginSettings(Section):
    ldap: LdapSettings | None = None
    """A directory, such as FreeIPA."""
    oidc: OidcSettings | None = None
    """An OpenID Connect provider."""
    admin_group: c.Line | None = None
    """The group whose members are cluster administrators."""
