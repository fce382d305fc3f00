"""Downloading a release, and upgrading to it."""

from __future__ import annotations

from typing import TypedDict

from .base import Fetching, Lab, Verb, Web


class Download(Fetching):
    installer: str
    version: str
    release_url: str
    nmstate_url: str | None


class Assess(TypedDict):
    lab: Lab
    version: str
    release_url: str
    web: Web


class Assessment(TypedDict):
    running: str
    image: str
    is_listed: bool  # by the cluster's update service
    risks: list[str]
    obstacles: list[str]


class Upgrade(TypedDict):
    lab: Lab
    version: str
    image: str
    is_forced: bool
    cached: dict[str, str]  # the image cache's name for each of the release's repositories
    timeout: int  # without progress


DOWNLOAD = Verb[Download, None]("download", is_job=True)
ASSESS = Verb[Assess, Assessment]("assess", "upgrade")
UPGRADE = Verb[Upgrade, None]("upgrade", is_job=True)
