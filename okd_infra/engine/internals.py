"""All that we use of Pulumi's private API. A new SDK can break this file alone."""

from collections.abc import Awaitable
from typing import TypeVar

from pulumi.runtime.config import CONFIG, get_config_env
from pulumi.runtime.mocks import MockMonitor
from pulumi.runtime.settings import get_monitor
from pulumi.runtime.sync_await import _sync_await

T = TypeVar("T")


def awaited(coming: Awaitable[T]) -> T:
    """For a value that decides which resources there are, and so cannot wait in an `apply`."""
    value: T = _sync_await(coming)
    return value


def whole_config() -> dict[str, str]:
    """pulumi.Config cannot list its keys, and a misspelt one has to be reported."""
    return {**get_config_env(), **(CONFIG.get() or {})}


def has_engine() -> bool:
    """Not under mocks. The config does not tell: a test may set it, and a stack may have none."""
    return not isinstance(get_monitor(), MockMonitor | None)
