"""The calls that compare the add-ons' objects with what was last applied, and put them back."""

from __future__ import annotations

from typing import TypedDict

from .base import Lab, LabRequest, Rpc


class CompareAddons(TypedDict):
    lab: Lab
    settings: dict[str, str]  # the setting of each add-on that was applied, by the add-on's name


class ObjectDifference(TypedDict):
    setting: str
    object: str
    message: str  # names fields, and never their values
    fix: str  # what the user must do; empty if a repair puts the object back
    restarts_nodes: bool


class AddonDrift(TypedDict):
    differences: list[ObjectDifference]
    unknown: list[str]  # what could not be compared, and why


ADDON_DRIFT = Rpc[CompareAddons, AddonDrift]("addon-drift", "addon_drift")
REPAIR_ADDONS = Rpc[LabRequest, None]("repair-addons", "addon_drift")
