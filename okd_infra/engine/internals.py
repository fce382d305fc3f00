"""Wraps all our uses of Pulumi's private API, so that a new SDK can break only this file."""

import asyncio
import contextvars
import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar
from unittest.mock import patch

import pulumi
from google.protobuf.json_format import MessageToDict
from pulumi.runtime import rpc
from pulumi.runtime.config import CONFIG, get_config_env
from pulumi.runtime.mocks import MockMonitor
from pulumi.runtime.proto.source_pb2 import StackTrace
from pulumi.runtime.settings import SETTINGS, get_monitor, get_root_resource, set_root_resource
from pulumi.runtime.stack import Stack, run_pulumi_func
from pulumi.runtime.sync_await import _sync_await

T = TypeVar("T")
READ_OUTPUTS = "pulumi:pulumi:readStackOutputs"


def awaited(awaitable: Awaitable[T]) -> T:
    """Blocks until a value is ready. Use it if the value decides which resources exist."""
    value: T = _sync_await(awaitable)
    return value


def value_of(output: pulumi.Output[T]) -> Awaitable[T | None]:
    """Returns an Output's value, or None if it is unknown, where `apply` would not run at all."""
    return output.future()


def is_known(output: pulumi.Output[Any]) -> bool:
    return awaited(output.is_known())


def secret_or_else(value: pulumi.Output[Any], earlier: str | None) -> pulumi.Output[Any]:
    """Returns `value` as a secret, or `earlier` if the value is unknown.

    A value is unknown in a preview, where an unknown kubeconfig would show every resource made with
    it as replaced. It is also unknown after a step has failed under --continue-on-error.
    """
    if earlier is None:
        return pulumi.Output.secret(value)

    async def value_or_earlier() -> Any:
        return await value.future() or earlier

    true: asyncio.Future[bool] = asyncio.Future()
    true.set_result(True)
    return pulumi.Output(
        value.resources(), asyncio.ensure_future(value_or_earlier()), true, is_secret=true
    )


@contextmanager
def without_stack_traces() -> Iterator[None]:
    """Registers resources without the Python stack that created them.

    Pulumi prints that stack after a resource's error, where it pushes the error off the screen.
    """
    with patch("pulumi.runtime.resource._get_stack_trace", return_value=StackTrace(), create=True):
        yield


def whole_config() -> dict[str, str]:
    """Returns all config values, so that a misspelt key is found. pulumi.Config lists no keys."""
    return {**get_config_env(), **(CONFIG.get() or {})}


def stack_name() -> str:
    """The stack's full name, as the `pulumi` command takes it."""
    return f"{pulumi.get_organization()}/{pulumi.get_project()}/{pulumi.get_stack()}"


def read_own_outputs() -> tuple[dict[str, Any], list[str]]:
    """The stack's outputs as its last update left them, and the names of the secret ones."""
    # The invoke adds a provider to the state. The stack must stay its first resource.
    if stack := get_root_resource():
        awaited(stack.urn.future())
    # A StackReference would stay in the state, and break a rename or a refresh.
    read = pulumi.runtime.invoke(READ_OUTPUTS, {"name": stack_name()}).value or {}
    return read.get("outputs") or {}, read.get("secretOutputNames") or []


def has_engine() -> bool:
    """Tells whether a real engine runs the program, and not mocks.

    The config does not show that: a test may set it, and a real stack may have none.
    """
    return not isinstance(get_monitor(), MockMonitor | None)


def is_secret(value: Any) -> bool:
    """Tells whether a value, in the form that the SDK sends to the engine, is a secret."""
    return isinstance(value, dict) and value.get(rpc._special_sig_key) == rpc._special_secret_sig


def revealed(value: Any) -> Any:
    """Returns a value in the SDK's wire format with its secrets unwrapped."""
    if is_secret(value):
        return revealed(value["value"])
    if isinstance(value, dict):
        return {key: revealed(item) for key, item in value.items()}
    return [revealed(item) for item in value] if isinstance(value, list) else value


def run_with_mocks(
    program: Callable[[], object],
    config: dict[str, str],
    mocks: pulumi.runtime.Mocks,
    *,
    preview: bool,
    logger: logging.Logger,
    on_resource: Callable[[str, dict[str, Any], Any], None],
    on_outputs: Callable[[str, dict[str, Any]], None],
) -> None:
    """Runs a program under mocks, and reports what Pulumi's public mocks do not.

    Those are the options of each resource and the outputs of the stack.
    """

    class Monitor(MockMonitor):
        def make_urn(self, parent: str, type_: str, name: str) -> str:
            """Builds a URN as the engine does, from the types of all ancestors but the stack."""
            parent_type = parent.split("::")[2] if parent else "pulumi:pulumi:Stack"
            full_type = type_ if parent_type == "pulumi:pulumi:Stack" else f"{parent_type}${type_}"
            return f"urn:pulumi:lab::okd-infra::{full_type}::{name}"

        def RegisterResource(self, request: Any) -> Any:
            response = super().RegisterResource(request)  # type: ignore[no-untyped-call]
            on_resource(response.urn, MessageToDict(request.object), request)
            return response

        def RegisterResourceOutputs(self, request: Any) -> Any:
            on_outputs(request.urn, MessageToDict(request.outputs))
            return super().RegisterResourceOutputs(request)  # type: ignore[no-untyped-call]

    def in_stack() -> None:
        Stack(program)  # type: ignore[arg-type]

    async def run() -> None:
        pulumi.runtime.set_all_config(config)
        pulumi.runtime.set_mocks(mocks, "okd-infra", "lab", preview, logger, Monitor(mocks), "home")
        set_root_resource(None)  # type: ignore[arg-type]
        SETTINGS.outputs = set()  # a program that failed leaves unresolved Outputs
        # As in a real run, the stack's outputs are registered even if the program fails.
        await run_pulumi_func(in_stack)

    contextvars.Context().run(asyncio.run, run())
