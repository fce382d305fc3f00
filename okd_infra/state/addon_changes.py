"""Compares the add-ons' files with the record: which objects are created, updated and deleted."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from okd_infra.config.addons import Addon
from okd_infra.config.declarations import declaration
from okd_infra.errors import quoted
from okd_infra.onhelper.addons.kinds import is_stateless
from okd_infra.plan import Plan
from okd_infra.state.change_list import Change, Impact
from okd_infra.state.digests import AddonDigests, identity_of
from okd_infra.state.setting_changes import described

_NO_FILES = AddonDigests(objects={}, built_from=None, values_file=None)
_DATA_STAYS = "Objects that may hold data stay, until the add-on is listed with deleteData: true."
_DATA_IS_DELETED = "deleteData lets its PVCs, CRDs and custom resources be deleted too."


def file_changes(
    old: Mapping[str, AddonDigests], new: Mapping[str, AddonDigests], plan: Plan
) -> Iterator[Change]:
    old_owners, new_owners = _owners(old), _owners(new)
    for name in {**old, **new}:
        was, now = old.get(name, _NO_FILES), new.get(name, _NO_FILES)
        addon = plan.settings.addons.get(name, Addon())
        if was["values_file"] and now["values_file"] not in (None, was["values_file"]):
            yield described(f"addons.{name}.values", "file", "file", declaration(Addon, "values"))

        effects, impact = [], Impact.NONE
        for key in sorted(was["objects"].keys() - now["objects"].keys()):
            if key not in new_owners:
                effect, object_impact = _removal(key, name, addon)
                effects.append(effect)
                impact = max(impact, object_impact)
        for key, digest in sorted(now["objects"].items()):
            if key not in old_owners:
                effects.append(f"Creates {_object(key, name)}.")
            elif key not in was["objects"]:
                effects.append(f"Takes over {_object(key, name)} from {old_owners[key]}.")
            elif digest != was["objects"][key]:
                effects.append(f"Updates {_object(key, name)}.")
        if now["built_from"] not in (None, was["built_from"]):
            effects.insert(0, "Builds the folder, and deletes objects that are no longer in it.")
            impact = Impact.DATA_LOSS if addon.delete_data and name in old else impact
        if effects:
            key = f"addons.{name}.manifests" if name in old and name in new else f"addons.{name}"
            yield Change(key, "files", "files", tuple(effects), impact)


def with_effect_on_data(change: Change, plan: Plan) -> Change:
    """Adds to the removal of an add-on, or of a part of one, whether its data is deleted too."""
    section, _, rest = change.setting.partition(".")
    if section != "addons":
        return change
    name, _, part = rest.partition(".")
    addon = plan.settings.addons.get(name, Addon())
    if not part and change.old is None and addon.delete_data:  # it may have kept objects
        effect = declaration(Addon, "deleteData").effect
        return replace(change, effects=(*change.effects, effect), impact=Impact.DATA_LOSS)
    is_replaced = part in ("operator", "chart", "namespace") and change.old is not None
    if not (is_replaced or change.impact is Impact.DELETION):
        return change
    if addon.delete_data:
        return replace(change, effects=(*change.effects, _DATA_IS_DELETED), impact=Impact.DATA_LOSS)
    return replace(change, effects=(*change.effects, _DATA_STAYS), impact=Impact.DELETION)


def _owners(addons: Mapping[str, AddonDigests]) -> dict[str, str]:
    return {key: name for name, digests in addons.items() for key in digests["objects"]}


def _removal(key: str, name: str, addon: Addon) -> tuple[str, Impact]:
    identity = identity_of(key)
    if identity.kind == "Namespace":
        return f"Deletes {_object(key, name)}, unless something in it stays.", Impact.DELETION
    if is_stateless(identity.group, identity.kind):
        return f"Deletes {_object(key, name)}.", Impact.DELETION
    if addon.delete_data:
        return f"Deletes {_object(key, name)}, with any data in it.", Impact.DATA_LOSS
    return f"Keeps {_object(key, name)}: it may hold data, and deleteData is off.", Impact.NONE


def _object(key: str, addon_name: str) -> str:
    _, kind, name, namespace = identity_of(key)
    place = name if namespace in ("", addon_name) else f"{namespace}/{name}"
    return f"{quoted(kind)} {quoted(place)}"
