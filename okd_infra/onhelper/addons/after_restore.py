"""Disarms what a restored cluster still holds from the time of its backup."""

from __future__ import annotations

from dataclasses import replace

from ..cluster import kube, volumes
from ..host import notes
from . import inventory


def make_safe(api: kube.Api) -> None:
    """Runs as soon as the restored API answers. The update that follows does all the rest."""
    notes.keep("restored", True)  # until the finishing steps have run
    volumes.protect_data(api)
    # Only today's stack file can consent to a loss. Without its digest, an add-on is applied again.
    for entry in inventory.load(api).values():
        if entry.deletes_data:
            replace(entry, deletes_data=False, digest="").save(api)
