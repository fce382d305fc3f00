"""Reads the add-ons' folders and values into the plan."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from okd_infra.config.addon_files import ReadResult, read_folder, read_values
from okd_infra.config.stackfile import Document
from okd_infra.errors import Invalid, Location, Problem
from okd_infra.plan import Plan, manifest_rules

# Without quotes, Pulumi reads these as text, and Helm as booleans.
_HELM_BOOLEANS = {
    spelling: word in ("y", "yes", "on")
    for word in ("y", "yes", "on", "n", "no", "off")
    for spelling in (word, word.title(), word.upper())
}


def with_addons(plan: Plan, document: Document) -> tuple[Plan, list[Problem]]:
    folders, values = {}, {}
    problems: list[Problem] = []
    for name, addon in plan.settings.addons.items():
        key = f"addons.{name}.manifests"
        try:
            if addon.manifests:
                result = read_folder(document.path(addon.manifests))
                folders[name] = replace(result.folder, objects=result.manifests)
                problems += _problems(plan, key, result)
            key = f"addons.{name}.values"
            if isinstance(addon.values, str):
                values[name] = read_values(document.path(addon.values))
            else:
                values[name] = _as_for_helm(
                    addon.values or {}, ("addons", name, "values"), document
                )
        except Invalid as error:
            problems.append(Problem(key, str(error), error.fix))
    return replace(plan, addon_folders=folders, addon_values=values), problems


def _problems(plan: Plan, key: str, result: ReadResult) -> Iterator[Problem]:
    yield from (Problem(key, str(each), each.fix) for each in result.errors)
    yield from (Problem(key, str(each), each.fix, is_warning=True) for each in result.warnings)
    is_patched = result.folder.kustomization is not None
    yield from manifest_rules.in_addon(plan, key, result.manifests, is_patched=is_patched)


def _as_for_helm(value: Any, at: Location, document: Document) -> Any:
    if isinstance(value, dict):
        return {key: _as_for_helm(item, (*at, key), document) for key, item in value.items()}
    if isinstance(value, list):
        return [_as_for_helm(item, (*at, index), document) for index, item in enumerate(value)]
    is_unquoted = isinstance(value, str) and document.unquoted.get(at) == value
    return _HELM_BOOLEANS.get(value, value) if is_unquoted else value
