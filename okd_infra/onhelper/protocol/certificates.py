"""The types that describe the certificates of the routers, the API and the published names."""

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
    fault: str  # why the cluster would refuse the user's certificate


class Certificates(WithFault):
    zone: str
    names: list[str]  # of the routers and the API
    published: list[str]
    acme: Acme | None
    authority: list[str] | None  # the private CA's certificate and key
    given: list[str] | None  # the user's certificate and key
    covered: list[str]  # the names that the user's certificate is valid for
