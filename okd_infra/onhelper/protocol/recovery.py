"""Replacing etcd members, and restoring a backup."""

from __future__ import annotations

from typing import TypedDict

from .base import About, Lab, Look, Maintain, Verb


class Census(TypedDict):
    lab: Lab
    vms: dict[str, str]  # of the nodes that are asked about


class Standing(TypedDict):
    has_api: bool
    about: About | None
    blank: list[str]  # nodes whose VM has never joined
    joining: list[str]
    unguarded_for: str | None  # the nodes that are being replaced, or the snapshot being restored


class Restored(TypedDict):
    lab: Lab
    checksum: str | None  # of the snapshot; None if no other member has to join
    redeploys: bool


STANDING = Verb[Census, Standing]("standing", "recover")
UNSEAT = Verb[Maintain, None]("unseat", "recover")
GUARD = Verb[Look, None]("guard", "recover")
RESTORED = Verb[Restored, None]("restored", "recover")
