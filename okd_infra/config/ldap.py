"""Parses LDAP names and URLs as OpenShift does (library-go's pkg/security/ldaputil)."""

import re
from dataclasses import dataclass
from typing import Annotated
from urllib.parse import unquote, unquote_plus

from okd_infra.config.values import parsed_by
from okd_infra.errors import Invalid, quoted

_PART = r" *(?:[A-Za-z][\w-]*|[0-9.]+) *=(?:\\.|[^\\,])+"
_URL = re.compile(
    r"(ldaps?://(?:[\w.-]+|\[[0-9a-f:.]+\])(?::([0-9]{1,5}))?)(?:/+([^?#]*))?(?:\?([^#]*))?",
    re.ASCII | re.IGNORECASE,
)
_COMPARISON = r"\([^()=&|!][^()=]*=(?:[^()\\]|\\[0-9A-Fa-f]{2})*\)"


@dataclass(frozen=True)
class Search:
    """The parts of a URL, with OpenShift's defaults."""

    server: str
    base: str
    attribute: str
    scope: str
    filter: str


def search_of(url: str) -> Search:
    def refusal(message: str, fix: str) -> Invalid:
        return Invalid(f"{quoted(url)} {message}", fix)

    form = "write ldaps://HOST/BASE_DN?ATTRIBUTE, such as ldaps://ipa/cn=users,dc=lab?uid"
    if not (url.isprintable() and (found := _URL.fullmatch(url)) and int(found[2] or 0) < 65536):
        raise refusal("is not an LDAP URL", form)
    if re.search("%(?![0-9A-Fa-f]{2})", url):
        raise refusal("has a % that starts no escape", "write it as %25")
    query = str(found[4] or "").split("?")
    attributes, scope, search_filter, extensions = (query + [""] * 3)[:4]
    if len(query) > 4 or re.search("(^|,)!", extensions):
        raise refusal("has more than OpenShift reads", "end it after ?ATTRIBUTE?SCOPE?(FILTER)")
    search = Search(
        found[1],
        unquote(found[3] or ""),
        unquote_plus(attributes).partition(",")[0] or "uid",
        unquote_plus(scope) or "sub",
        unquote_plus(search_filter) or "(objectClass=*)",
    )
    if search.base:
        _distinguished_name(search.base)
    if not re.fullmatch(r"[\w.;-]+", search.attribute):
        raise refusal("has no attribute after its first ?", "a filter comes third: ?uid?sub?(A=B)")
    if search.scope not in ("sub", "one", "base"):
        raise refusal(f"has the scope {quoted(search.scope)}", "use sub, one or base")
    if not _is_filter(search.filter):
        fix = "put each comparison in brackets, as in (&(objectClass=person)(ou=lab))"
        raise refusal("has a malformed filter", fix)
    return search


def _is_filter(text: str) -> bool:
    """Whether a filter is well-formed: reducing it from the inside must leave one expression."""
    rest, count = re.subn(_COMPARISON, "\n", text)
    while count:
        rest, count = re.subn(r"\((?:[&|]\n*|!?\n)\)", "\n", rest)
    return rest == "\n"


def _url(value: str) -> str:
    search_of(value)
    return value


def _distinguished_name(value: str) -> str:
    if not (value.isprintable() and re.fullmatch(rf"{_PART}(,{_PART})*", value)):
        fix = "write one such as cn=groups,dc=lab,dc=example; inside { }, put it in quotes"
        raise Invalid(f"{quoted(value)} is not a distinguished name", fix)
    return value


def _bind_name(value: str) -> str:
    """Checks a bind name loosely: Active Directory also takes USER@DOMAIN and DOMAIN\\USER."""
    if not (value and value.isprintable()):
        raise Invalid(f"{quoted(value)} is not one line", "write a backslash in single quotes")
    return value


Url = Annotated[str, parsed_by(_url)]
DistinguishedName = Annotated[str, parsed_by(_distinguished_name)]
BindName = Annotated[str, parsed_by(_bind_name)]
