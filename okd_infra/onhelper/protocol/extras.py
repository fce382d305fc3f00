"""The calls that apply add-ons, certificates and logins, in an update and from timers."""

from __future__ import annotations

from typing import TypedDict

from .addons import Addon, Tool
from .base import Lab, Verb, Web
from .certificates import Certificates
from .helper import Packages
from .logins import Argo, Login


class OptionalExtras(TypedDict, total=False):
    argo: Argo
    git: Packages  # for a kustomization, which may have a base in a repository


class Extras(OptionalExtras):
    lab: Lab
    web: Web
    helm: Tool
    addons: list[Addon]
    certificates: Certificates | None
    login: Login | None


def has_extras(request: Extras) -> bool:
    return bool(request["addons"] or request["certificates"] or request["login"])


class Borrow(TypedDict):
    url: str


EXTRAS = Verb[Extras, None]("extras", is_job=True)
REMOVE_EXTRAS = Verb[Extras, None]("remove-extras", "extras", is_job=True)
RENEW = Verb[None, None]("renew", "extras")
SYNC_GROUPS = Verb[None, None]("sync-groups", "extras")
BORROW = Verb[Borrow, None]("borrow", "extras")
