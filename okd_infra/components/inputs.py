"""Resolves the Outputs in a program's settings, as their values decide which resources exist."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import pulumi

from okd_infra.config.keys import new_private_key
from okd_infra.engine import internals
from okd_infra.errors import ConfigError, Problem

# Used in the preview of an update that creates the secret. The update waits for the real value.
_PLACEHOLDERS: dict[str, Callable[[], str]] = {
    "proxmoxToken": lambda: "unknown@pve!preview=00000000-0000-0000-0000-000000000000",
    "sshPrivateKey": new_private_key,
    "pullSecret": lambda: '{"auths": {"unknown.invalid": {"auth": "dW5rbm93bjp1bmtub3du"}}}',
    "adminPasswords": lambda: "unknown in a preview",
}


def known(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the settings with each Output replaced by its value."""
    return {section: _known(value, section) for section, value in settings.items()}


def outputs_in(value: Any) -> Iterator[pulumi.Output[Any]]:
    if isinstance(value, pulumi.Output):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from outputs_in(item)


def outputs_with_values(settings: Mapping[str, Any] | None) -> list[pulumi.Output[Any]]:
    """Lists the Outputs in the settings, except those of resources that this update skips."""
    return [o for o in outputs_in(settings) if internals.awaited(internals.value_of(o)) is not None]


def _known(value: Any, key: str) -> Any:
    if isinstance(value, Mapping):
        return {name: _known(item, f"{key}.{name}") for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_known(item, f"{key}[{index}]") for index, item in enumerate(value)]
    if not isinstance(value, pulumi.Output):
        return value
    if internals.is_known(value):
        return internals.awaited(internals.value_of(value))
    if pulumi.runtime.is_dry_run() and (placeholder := _PLACEHOLDERS.get(key.partition(".")[0])):
        return {} if key == "adminPasswords" else placeholder()
    fix = (
        "create its resource in a separate update first; only a secret may be unknown in a preview"
    )
    raise ConfigError("The program", [Problem(key, "is an Output that has no value yet", fix)])
