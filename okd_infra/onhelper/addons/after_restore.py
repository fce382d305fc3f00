"""Disarms what a restored cluster still holds from the time of its backup."""

from __future__ import annotations

from ..cluster import kube, volumes
from ..host import notes
from . import inventory


def make_safe(api: kube.Api) -> None:
    """Runs as soon as the restored API answers. The update that follows does all the rest."""
    notes.keep("restored", True)  # until the finishing steps have run
    volumes.protect_data(api)
    inventory.withdraw_consent(api)  # only today's stack file can consent to a loss
