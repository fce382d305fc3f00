"""Logins by LDAP and OpenID Connect."""

from __future__ import annotations

from typing import Any, TypedDict


class Ldap(TypedDict):
    config: dict[str, Any]  # for oc adm groups
    authority: str | None
    has_groups: bool


class Login(TypedDict):
    providers: list[Any]
    ldap: Ldap | None
    issuer: str | None
    admin_group: str | None
