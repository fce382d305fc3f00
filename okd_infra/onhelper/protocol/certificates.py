"""The certificates of the routers, the API and the published names."""

from __future__ import annotations

from typing import TypedDict

from .addons import Tool

CERTIFICATE_SECRET = "okd-infra-certificate"


class Acme(TypedDict):
    server: str
    email: str
    provider: str
    variables: dict[str, str]
    resolvers: list[str]
    lego: Tool


class WithFault(TypedDict, total=False):
    fault: str  # why the cluster would refuse the given one


class Certificates(WithFault):
    zone: str
    names: list[str]  # of the routers and the API
    published: list[str]
    acme: Acme | None
    authority: list[str] | None  # a certificate and its key, as is the next
    given: list[str] | None
    covered: list[str]  # the names that the given one is valid for
