"""Finds and repairs drift in the add-ons' objects."""

from __future__ import annotations

from ..addons import drift
from ..cluster import kube
from ..host.system import locked
from ..protocol import ADDON_DRIFT, REPAIR_ADDONS, AddonDrift, CompareAddons, LabRequest


@ADDON_DRIFT.handled_by
def addon_drift(request: CompareAddons) -> AddonDrift:
    return drift.find(kube.client(request["lab"]), request["settings"])


@REPAIR_ADDONS.handled_by
def repair_addons(request: LabRequest) -> None:
    with locked("extras"):  # an update may still be applying add-ons
        drift.repair(kube.client(request["lab"]))
