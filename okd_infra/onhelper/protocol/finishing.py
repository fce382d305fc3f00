"""The calls that apply the `finish` settings."""

from __future__ import annotations

from typing import Any, TypedDict

from .backups import Backup
from .base import Lab, LabRequest, Rpc


class Nfs(TypedDict):
    server: str
    volumes: int
    is_default: bool


class FinishSteps(TypedDict):
    nfs: Nfs | None
    registry: str | None
    catalogs: dict[str, Any] | None
    admins: dict[str, str]  # name to bcrypt hash
    passwords: dict[str, str]  # by name, to test each login
    removes_kubeadmin: bool
    backup: Backup | None


class WithCapabilities(TypedDict, total=False):
    capabilities: dict[str, Any] | None  # not in a request that 0.2.0 saved


class Finish(WithCapabilities):
    lab: Lab
    steps: FinishSteps


FINISH = Rpc[Finish, None]("finish", is_job=True)
AWAIT_REGISTRY = Rpc[LabRequest, None]("await-registry", "finish", is_job=True)
