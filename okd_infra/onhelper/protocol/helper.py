"""The calls that set a helper up, and store the stack's keys and credentials on it."""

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
    is_the_machines: bool  # the unit belongs to the host system, so we never start it
    files: list[File]


class Packages(TypedDict):
    package_manager: str
    packages: list[str]
    mirror: str | None
    repositories: dict[str, str]
    daemons: list[str]  # units whose whole configuration is ours
    web: InternetAccess


class Setup(Packages):
    disk_gib: int | None  # None for an existing machine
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
    former: list[str]  # earlier public keys, which must be revoked


class AuthorizeKey(TypedDict):
    lab: Lab
    revokes_former: bool


class StoreCredentials(TypedDict):
    keys: Keys
    owner: str  # the stack
    identity: ClusterCredentials | None
    finished: dict[str, str]  # the `finish` steps that the previous helper had applied
    frozen: dict[str, str]  # the settings that cannot change once a node has booted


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
REMOVE = Rpc[Optional[str], None]("remove")  # the calling stack, or None to skip the owner check
READ_CREDENTIALS = Rpc[None, ClusterCredentials]("read-credentials", "credentials")
DRIFT = Rpc[None, Drift]("drift", "files")
REPAIR = Rpc[None, Drift]("repair", "files")
RESET = Rpc[None, None]("reset")
