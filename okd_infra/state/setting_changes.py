"""Compares two sets of settings, field by field, with the effects that the fields declare."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from pydantic import BaseModel

from okd_infra.config.models import Node, Settings
from okd_infra.config.on_change import OnChange, Rule, declared_on
from okd_infra.config.parsing import Model
from okd_infra.errors import quoted
from okd_infra.plan import Plan
from okd_infra.state.change_list import HIDDEN, Change, Impact, enumerated
from okd_infra.state.facts import replaced_helpers

_LONGEST_VALUE = 100
_UNITS = {"MiB": (1024, "GiB"), "s": (60, "m")}
_IMPACTS = {
    Rule.RESTART: Impact.RESTART,
    Rule.NEW_HELPER: Impact.DELETION,
    Rule.REPLACE: Impact.NOT_APPLIED,
    Rule.UPGRADE: Impact.NOT_APPLIED,
    Rule.FROZEN: Impact.REFUSED,
}


def described(
    key: str,
    old: str | None,
    new: str | None,
    on_change: OnChange,
    machines: tuple[str, ...] = (),
) -> Change:
    """A change with the effect that its setting declares."""
    effect, impact = on_change.effect, _IMPACTS.get(on_change.rule, Impact.NONE)
    if new in (None, "false") and on_change.if_removed:
        effect = on_change.if_removed
        impact = Impact.DELETION if on_change.removal_deletes else impact
    if on_change.is_hidden:
        old, new = old and HIDDEN, new and HIDDEN
    effects = (effect.replace("{machines}", enumerated(machines)),) if effect else ()
    return Change(key, old, new, effects, impact, machines)


class SettingChanges:
    """The changed settings of two plans, except those that MachineChanges compares."""

    def __init__(self, before: Plan, now: Plan) -> None:
        self._before, self._now = before, now

    def __iter__(self) -> Iterator[Change]:
        return self._in_section("", _effective(self._before), _effective(self._now), None)

    def _in_section(
        self, prefix: str, old: BaseModel, new: BaseModel, inherited: OnChange | None
    ) -> Iterator[Change]:
        for name, field in type(new).model_fields.items():
            key, was, now = f"{prefix}{field.alias}", getattr(old, name), getattr(new, name)
            on_change = declared_on(field) or inherited
            if was == now:
                continue
            if isinstance(was, BaseModel) and isinstance(now, BaseModel):
                yield from self._in_section(f"{key}.", was, now, on_change)
                continue
            assert on_change
            if on_change.is_per_machine:
                yield from self._in_named_nodes(key, was, now)
            elif isinstance(was, dict) and isinstance(now, dict):
                yield from self._in_mapping(key, was, now, on_change)
            elif on_change.is_ordered or not _have_same_items(was, now):
                change = self._change(key, _text_of(old, name), _text_of(new, name), on_change)
                if on_change.loses_data and on_change.loses_data(was, now):
                    change = replace(change, impact=Impact.DATA_LOSS)
                yield change

    def _in_mapping(
        self, key: str, old: dict[str, Any], new: dict[str, Any], on_change: OnChange
    ) -> Iterator[Change]:
        for name in old | new:
            was, now = old.get(name), new.get(name)
            if isinstance(was, BaseModel) and isinstance(now, BaseModel):
                yield from self._in_section(f"{key}.{name}.", was, now, None)
            elif isinstance(was, dict) and isinstance(now, dict):
                yield from self._in_mapping(f"{key}.{name}", was, now, on_change)
            elif was != now or (name in old) != (name in new):
                texts = (_text(each[name]) if name in each else None for each in (old, new))
                yield described(f"{key}.{name}", next(texts), next(texts), on_change)

    def _in_named_nodes(self, key: str, old: object, new: object) -> Iterator[Change]:
        """Compares the few settings of named nodes that are not part of a Machine."""
        if not (isinstance(old, tuple) and isinstance(new, tuple)):
            return
        earlier = {node.name: node for node in old if isinstance(node, Node)}
        for index, node in enumerate(new):
            if isinstance(node, Node) and node.name in earlier:
                yield from self._in_section(f"{key}[{index}].", earlier[node.name], node, None)

    def _change(self, key: str, old: str | None, new: str | None, on_change: OnChange) -> Change:
        machines: tuple[str, ...] = ()
        if on_change.rule is Rule.RESTART:
            machines = tuple(vm.name for vm in self._now.vms if self._before.machine(vm.name))
        elif on_change.rule is Rule.NEW_HELPER:
            machines = tuple(helper.name for helper in replaced_helpers(self._before, self._now))
            if not machines:
                return Change(key, old, new, ("The helper keeps its machine and its disk.",))
        return described(key, old, new, on_change, machines)


def _effective(plan: Plan) -> Settings:
    """The settings with their derived defaults, so that writing a default out is no change."""
    given = plan.settings
    default_class = plan.default_storage_class
    return _with(
        given,
        network=_with(given.network, gateway=plan.gateway),
        dns=_with(given.dns, forwarders=given.dns.forwarders or (plan.gateway,)),
        load_balancer=_with(given.load_balancer, mode=plan.entry_mode),
        storage={n: _with(each, default=n == default_class) for n, each in given.storage.items()},
        addons={n: _with(each, namespace=each.namespace or n) for n, each in given.addons.items()},
    )


def _with(section: Model, **values: object) -> Model:
    return section.model_copy(update=values)


def _have_same_items(old: object, new: object) -> bool:
    return isinstance(old, tuple) and isinstance(new, tuple) and set(old) == set(new)


def _text_of(section: BaseModel, name: str) -> str | None:
    """One setting as a stack file would have it, or None if it is not set."""
    value = getattr(section, name)
    if value in (None, (), {}):
        return None
    if type(value) is int:  # only the section knows whether it has a unit
        return _with_larger_unit(str(section.model_dump(mode="json", include={name})[name]))
    return _text(value)


def _text(value: object) -> str:
    if isinstance(value, BaseModel):
        text = "{" + ", ".join(_pairs(value)) + "}"
    elif isinstance(value, tuple):
        text = "[" + ", ".join(map(_text, value)) + "]"
    elif isinstance(value, dict):
        text = "{" + ", ".join(f"{key}: {_text(item)}" for key, item in value.items()) + "}"
    else:
        text = quoted(value)  # which masks a login or a token in a URL
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}..."


def _pairs(section: BaseModel) -> Iterator[str]:
    """The settings of a section that differ from their defaults, each as `KEY: VALUE`."""
    for name, field in type(section).model_fields.items():
        if getattr(section, name) != field.default and (text := _text_of(section, name)):
            on_change = declared_on(field)
            yield f"{field.alias}: {HIDDEN if on_change and on_change.is_hidden else text}"


def _with_larger_unit(text: str) -> str:
    digits = text.rstrip("".join(_UNITS))
    factor, larger = _UNITS.get(text.removeprefix(digits), (0, ""))
    return f"{int(digits) // factor}{larger}" if factor and int(digits) % factor == 0 else text
