"""All that we use of Pulumi's private API. A new SDK can break this file alone."""

import asyncio
import contextvars
import logging
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import pulumi
from google.protobuf.json_format import MessageToDict
from pulumi.runtime import rpc
from pulumi.runtime.config import CONFIG, get_config_env
from pulumi.runtime.mocks import MockMonitor
from pulumi.runtime.settings import SETTINGS, get_monitor, get_root_resource, set_root_resource
from pulumi.runtime.stack import Stack, run_pulumi_func
from pulumi.runtime.sync_await import _sync_await

T = TypeVar("T")
READ_OUTPUTS = "pulumi:pulumi:readStackOutputs"


def awaited(coming: Awaitable[T]) -> T:
    """Waits for a value that decides which resources there are, and so cannot be in an `apply`."""
    value: T = _sync_await(coming)
    return value


def value_of(output: pulumi.Output[T]) -> Awaitable[T | None]:
    """None if it is unknown. Unlike `apply`, this also goes on then."""
    return output.future()


def is_known(output: pulumi.Output[Any]) -> bool:
    return awaited(output.is_known())


def secret_or_else(value: pulumi.Output[Any], earlier: str | None) -> pulumi.Output[Any]:
    """`value` as a secret, with `earlier` in its place if it is unknown.

    That is so in a preview, where an unknown kubeconfig would show all that was made with it as
    replaced. It is also so after a step has failed under --continue-on-error.
    """
    if earlier is None:
        return pulumi.Output.secret(value)

    async def settled() -> Any:
        return await value.future() or earlier

    yes: asyncio.Future[bool] = asyncio.Future()
    yes.set_result(True)
    return pulumi.Output(value.resources(), asyncio.ensure_future(settled()), yes, is_secret=yes)


def whole_config() -> dict[str, str]:
    """pulumi.Config cannot list its keys, and a misspelt one has to be reported."""
    return {**get_config_env(), **(CONFIG.get() or {})}


def read_own_outputs() -> tuple[dict[str, Any], list[str]]:
    """The stack's outputs as its last update left them, and the names of the secret ones."""
    # The invoke adds a provider to the state. The stack must stay its first resource.
    if stack := get_root_resource():
        awaited(stack.urn.future())
    # A StackReference would stay in the state, where a rename or a refresh trips over it.
    name = f"{pulumi.get_organization()}/{pulumi.get_project()}/{pulumi.get_stack()}"
    read = pulumi.runtime.invoke(READ_OUTPUTS, {"name": name}).value or {}
    return read.get("outputs") or {}, read.get("secretOutputNames") or []


def has_engine() -> bool:
    """False under mocks. The config does not tell: a test may set it, and a stack may have none."""
    return not isinstance(get_monitor(), MockMonitor | None)


def is_secret(value: Any) -> bool:
    """For a value as the SDK sends it to the engine."""
    return isinstance(value, dict) and value.get(rpc._special_sig_key) == rpc._special_secret_sig


def revealed(value: Any) -> Any:
    """Such a value without the marks around its secrets."""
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
    """Runs a program to its end. Pulumi's public mocks tell of no option and no stack output."""

    class Monitor(MockMonitor):
        def make_urn(self, parent: str, type_: str, name: str) -> str:
            """The engine's own rule: the types of all ancestors but the stack."""
            above = parent.split("::")[2] if parent else "pulumi:pulumi:Stack"
            lineage = type_ if above == "pulumi:pulumi:Stack" else f"{above}${type_}"
            return f"urn:pulumi:lab::okd-infra::{lineage}::{name}"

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
        SETTINGS.outputs = set()  # a program that failed has left some unsettled
        # As in a real run, the stack's outputs are registered even if the program fails.
        await run_pulumi_func(in_stack)

    contextvars.Context().run(asyncio.run, run())
