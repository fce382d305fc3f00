"""The calls that apply add-ons, certificates and logins, in an update and from timers."""

from __future__ import annotations

from typing import TypedDict

from .addons import Addon, Tool
from .base import InternetAccess, Lab, MayBeOffline, Rpc
from .certificates import Certificates
from .helper import Packages
from .logins import Argo, Login


class WithGitAccess(TypedDict, total=False):
    argo: Argo
    git: Packages  # for a kustomization, which may have a base in a repository


class ApplyAddons(WithGitAccess, MayBeOffline):
    lab: Lab
    web: InternetAccess
    helm: Tool
    addons: list[Addon]
    certificates: Certificates | None
    login: Login | None


def has_addons(request: ApplyAddons) -> bool:
    return bool(request["addons"] or request["certificates"] or request["login"])


APPLY_ADDONS = Rpc[ApplyAddons, None]("extras", "apply_addons", is_job=True)
REMOVE_ADDONS = Rpc[ApplyAddons, None]("remove-extras", "apply_addons", is_job=True)
RENEW = Rpc[None, None]("renew", "apply_addons")
SYNC_GROUPS = Rpc[None, None]("sync-groups", "apply_addons")
