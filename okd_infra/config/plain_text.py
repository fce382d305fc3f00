"""Warns of secrets that a file holds without encryption."""

from collections.abc import Iterator

from okd_infra.config.models import SECRET_KEYS
from okd_infra.config.stackfile import ENCRYPTED_LOGIN, Document
from okd_infra.config.values import ENCRYPTED
from okd_infra.config.yamlfile import walk
from okd_infra.errors import Location, Problem, dotted, set_command

_PROXIES = (("cluster", "proxy", "http"), ("cluster", "proxy", "https"))


def plain_secrets(document: Document) -> Iterator[Problem]:
    for at, value in walk(document.written):
        if isinstance(value, dict | list) or value in (None, "", ENCRYPTED):
            continue
        if at[0] in SECRET_KEYS and ENCRYPTED_LOGIN not in str(value):
            yield _warning(document, at, "is stored without encryption")
        elif at in _PROXIES and "@" in str(value):
            yield _warning(document, at, "holds a login, and is stored without encryption")


def _warning(document: Document, at: Location, message: str) -> Problem:
    fix = f"run: {set_command(*at, secret=True)}"
    if document.file_of(dotted(at)):  # the project's file, which cannot hold encrypted values
        fix = f"move {at[0]} to {document.source}, then {fix}"
    return Problem(dotted(at), message, fix, is_warning=True)
