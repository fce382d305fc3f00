"""Add-ons, certificates and logins."""

from __future__ import annotations

from typing import Any, TypedDict

from .base import Lab, Verb, Web

CERTIFICATE_SECRET = "okd-infra-certificate"
OKDERATORS = "okderators"  # the add-on, and its one object, a CatalogSource


class Tool(TypedDict):
    version: str
    archive: str  # a URL, as is the next
    checksums: str
    member: str


class Operator(TypedDict):
    package: str
    catalog: str | None
    channel: str | None


class Chart(TypedDict):
    address: str
    version: str | None
    values: dict[str, Any]


class Addon(TypedDict):
    name: str
    setting: str  # by which messages name it
    namespace: str
    after: list[str]
    # In the order of applying.
    first: list[Any]
    operator: Operator | None
    chart: Chart | None
    objects: list[Any]
    files: dict[str, str]
    kustomization: str | None  # its folder among the files
    secrets: dict[str, str]  # for the placeholders in the files and the chart's values
    classes: list[str]  # each is proved by a claim
    driver: str | None  # the add-on stays while a claim needs this
    deletes_data: bool
    timeout: int


class Acme(TypedDict):
    server: str
    email: str
    provider: str
    variables: dict[str, str]
    resolvers: list[str]
    lego: Tool


class Certificates(TypedDict):
    zone: str
    names: list[str]  # of the routers and the API
    published: list[str]
    acme: Acme | None
    authority: list[str] | None  # a certificate and its key, as is the next
    given: list[str] | None
    covered: list[str]  # the names that the given one is valid for


class Ldap(TypedDict):
    config: dict[str, Any]  # for oc adm groups
    authority: str | None
    has_groups: bool


class Login(TypedDict):
    providers: list[Any]
    ldap: Ldap | None
    issuer: str | None
    admin_group: str | None


class Extras(TypedDict):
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
