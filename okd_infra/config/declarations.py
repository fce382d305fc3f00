"""Looks settings up by their declaration of how they may change."""

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

from pydantic import BaseModel

from okd_infra.config.models import Settings
from okd_infra.config.on_change import OnChange, Rule, declared_on


class Declared(NamedTuple):
    key: str  # such as cluster.name
    value: Any
    on_change: OnChange


def settings_with(settings: Settings, *rules: Rule) -> Iterator[Declared]:
    """Yields the cluster-wide settings in the top-level sections that have one of these rules."""
    for section_name, section_field in Settings.model_fields.items():
        section = getattr(settings, section_name)
        if not isinstance(section, BaseModel):
            continue
        for name, field in type(section).model_fields.items():
            on_change = declared_on(field)
            if on_change and on_change.rule in rules and not on_change.is_per_machine:
                key = f"{section_field.alias}.{field.alias}"
                yield Declared(key, getattr(section, name), on_change)


@cache
def declaration(model: type[BaseModel], name: str) -> OnChange:
    """Returns how one setting of a section may change. `name` is spelt as in the stack file."""
    on_change = declared_on(next(f for f in model.model_fields.values() if f.alias == name))
    assert on_change
    return on_change
