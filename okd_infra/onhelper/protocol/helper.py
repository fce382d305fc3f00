"""Setting a helper up, and what it keeps of the stack."""

from __future__ import annotations

from typing import Any, Optional, TypedDict

from .base import ClusterCredentials, InternetAccess, Lab, Rpc


class File(TypedDict):
    path: str
    content: str
    mode: int
    group: str
    checker: list[str]
    needs_restart: bool


class Service(TypedDict):
    name: str
    unit: str
    listens: list[int]
    after_change: list[list[str]]
    after_removal: list[list[str]]
    is_the_machines: bool
    files: list[File]


class Packages(TypedDict):
    package_manager: str
    packages: list[str]
    mirror: str | None
    repositories: dict[str, str]
    daemons: list[str]  # units whose whole configuration is ours
    web: InternetAccess


class Setup(Packages):
    disk_gib: int | None  # None for a machine that is not ours
    trust: list[Service]
    commands: list[list[str]]


class Files(TypedDict):
    services: list[Service]


class Drift(TypedDict):
    edited: list[str]  # files
    stopped: list[str]  # units


class Keys(TypedDict):
    material: dict[str, Any]  # for okd-infra adopt
    current: str  # the public half of sshPrivateKey
    former: list[str]  # public keys that must open no machine any more


class AuthorizeKey(TypedDict):
    lab: Lab
    revokes_former: bool


class StoreCredentials(TypedDict):
    keys: Keys
    owner: str  # the stack
    identity: ClusterCredentials | None
    finished: dict[str, str]  # by the helper before this one
    frozen: dict[str, str]


class Probe(TypedDict):
    own_address: str
    arp: list[str]
    asks_dhcp: bool
    dns: list[list[str]]  # a server, and a query in base64
    registries: list[str]
    ping: list[str]
    mtu: int
    times_disk: bool
    web: InternetAccess


class Measurements(TypedDict):
    owners: dict[str, str]  # address to MAC
    dhcp_servers: list[str]
    answers: list[str | None]  # in base64, one for each query
    registries: dict[str, str | None]  # URL to error
    pings: dict[str, dict[str, bool]]
    mtu: int
    sync_ms: float | None


SETUP = Rpc[Setup, None]("setup")
PROBE = Rpc[Probe, Measurements]("probe")
STORE_CREDENTIALS = Rpc[StoreCredentials, None]("store-credentials", "credentials")
FILES = Rpc[Files, None]("files")
AUTHORIZE_KEY = Rpc[AuthorizeKey, None]("authorize-key", "node_keys")
REMOVE = Rpc[Optional[str], None]("remove")  # the stack that asks; None overrules any owner
READ_CREDENTIALS = Rpc[None, ClusterCredentials]("read-credentials", "credentials")
DRIFT = Rpc[None, Drift]("drift", "files")
REPAIR = Rpc[None, Drift]("repair", "files")
RESET = Rpc[None, None]("reset")
