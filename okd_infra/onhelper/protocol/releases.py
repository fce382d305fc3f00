"""The calls that download a release, and upgrade to it."""

from __future__ import annotations

from typing import TypedDict

from .base import DownloadSource, InternetAccess, Lab, MayBeOffline, Rpc


class PinnedFile(TypedDict):
    url: str
    sha256: str


class Download(DownloadSource, MayBeOffline):
    installer: str
    version: str
    release_url: str
    nmstatectl: PinnedFile | None  # a zip file


class UpdateService(TypedDict):
    """An update service and a channel, as in the spec of the ClusterVersion."""

    upstream: str  # empty for the operator's default
    channel: str


class Target(TypedDict):
    lab: Lab
    web: InternetAccess
    version: str
    is_forced: bool
    cached: dict[str, str]  # the image cache's name for each of the release's repositories


class Assess(Target, MayBeOffline):
    release_url: str


class Assessment(TypedDict):
    running: str  # or being upgraded to
    completed: str  # the last release that every node has had
    image: str
    service: UpdateService | None  # the service that the cluster must switch to
    new_mirrors: list[str]  # repositories that the image cache begins to serve
    blockers: list[str]  # no flag overrides these
    obstacles: list[str]  # a flag can override these
    doubts: list[str]  # why the update service does not recommend the release
    open_risks: list[str]  # only the cluster can rule these out, once it uses `service`
    signatures: dict[str, list[str]] | None  # offline: the mirror's, in base64, by digest


class Upgrade(Target):
    image: str
    service: UpdateService | None
    signatures: dict[str, list[str]] | None
    checks_risks: bool  # whether the cluster must first rule out Assessment.open_risks
    timeout: int  # seconds without progress


DOWNLOAD = Rpc[Download, None]("download", is_job=True)
ASSESS = Rpc[Assess, Assessment]("assess-upgrade", "upgrade")
UPGRADE = Rpc[Upgrade, None]("upgrade", is_job=True)
