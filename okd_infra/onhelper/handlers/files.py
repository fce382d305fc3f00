"""Applies the daemons' configuration files, and finds and repairs drift in them."""

from __future__ import annotations

from ..host import transaction
from ..protocol import DRIFT, FILES, REPAIR, Drift, Files


@FILES.handled_by
def files(request: Files) -> None:
    transaction.apply(transaction.DAEMONS, request["services"])


@DRIFT.handled_by
def drift(_: None) -> Drift:
    return transaction.drift()


@REPAIR.handled_by
def repair(_: None) -> Drift:
    repaired = transaction.drift()
    for name in (transaction.TRUST, transaction.DAEMONS):
        transaction.apply(name, transaction.Ledger.load(name).services)
    return repaired
