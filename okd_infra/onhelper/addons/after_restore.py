"""Keeps a restored cluster from losing data because of settings from the time of its backup."""

from __future__ import annotations

from ..cluster import kube, volumes
from ..host import notes
from . import inventory


def make_safe(api: kube.Api) -> None:
    """Protects NFS data and clears deleteData, as soon as the restored API answers."""
    notes.write("restored", True)  # until the finishing steps have run
    volumes.protect_data(api)
    inventory.withdraw_consent(api)  # only the current stack file may allow data loss
