"""Makes the command resources of an update, which run on a helper or on the workstation.

A command runs again when any of its inputs changes. Requests travel on standard input and results
come back on standard output, both as secrets.
"""

import asyncio
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ParamSpec, TypeVar

import pulumi
from pulumi_command import local, remote

from okd_infra.engine import internals
from okd_infra.engine.interpreter import interpreter
from okd_infra.plan import Machine
from okd_infra.remote.access import Access
from okd_infra.remote.ssh import Destination

Given = ParamSpec("Given")
Answer = TypeVar("Answer")
_DIALS = 60  # some minutes, enough for a helper to reboot


@dataclass(frozen=True)
class Step:
    """A command resource, with the request that this update has for it."""

    resource: local.Command | remote.Command
    request: pulumi.Output[str]

    @cached_property
    def result(self) -> pulumi.Output[dict[str, Any]]:
        """Empty if the command has never run, as when --target leaves it out."""
        return self.resource.stdout.apply(lambda text: json.loads(text or "{}"))

    @property
    def is_done(self) -> pulumi.Output[bool]:
        """False if --target has left the command out, so that it still has an earlier request."""
        both = pulumi.Output.all(self.request, self.resource.stdin)
        return both.apply(lambda requests: requests[0] == requests[1])

    def public(self, key: str) -> pulumi.Output[str]:
        """A part of the result that is no secret."""
        return pulumi.Output.unsecret(self.result.apply(lambda result: result.get(key, "")))


After = Sequence[Step | pulumi.Resource]


class Steps:
    def __init__(self, access: Access) -> None:
        self.pre_delete_hooks: list[Step] = []
        self._access = access

    def on_workstation(
        self,
        name: str,
        request: pulumi.Output[Any],
        *,
        create: str | None = None,
        delete: str | None = None,
        triggers: Sequence[pulumi.Input[Any]] | None = None,
        environment: pulumi.Output[dict[str, str]] | None = None,
        sees_last_result: bool = True,
        after: After = (),
        **options: Any,
    ) -> Step:
        """`create` and `delete` name steps of `okd_infra.live.steps`."""
        stdin = _as_secret_json(request)
        command = local.Command(
            name,
            create=create,
            delete=delete,
            triggers=triggers,
            environment=environment,
            interpreter=interpreter(),
            stdin=stdin,
            logging=local.Logging.STDERR,
            add_previous_output_in_env=sees_last_result,
            opts=_options(after, **options),
        )
        return Step(command, stdin)

    def on_helper(
        self,
        name: str,
        line: str,
        request: pulumi.Output[Any],
        connection: remote.ConnectionArgs,
        *,
        after: After,
        **options: Any,
    ) -> Step:
        stdin = _as_secret_json(request)
        # No `delete`: what the command leaves goes with the VM, so a dead helper blocks no destroy.
        command = remote.Command(
            name,
            connection=connection,
            create=line,
            stdin=stdin,
            logging=remote.Logging.STDERR,
            add_previous_output_in_env=False,
            opts=_options(after, **options),
        )
        return Step(command, stdin)

    def connection(self, helper: Machine, host_key: pulumi.Output[str]) -> remote.ConnectionArgs:
        settings = self._access.plan.settings.helper
        key, proxy = pulumi.Output.secret(self._access.private_key), None
        if settings.jump_host:
            user, host, port = Destination.parse(settings.jump_host)
            proxy = remote.ProxyConnectionArgs(host=host, user=user, port=port, private_key=key)
        return remote.ConnectionArgs(
            host=str(helper.ip),
            user=settings.user,
            private_key=key,
            host_key=host_key,
            dial_error_limit=_DIALS,
            proxy=proxy,
        )

    def before_deleting(
        self,
        name: str,
        step: str,
        request: pulumi.Output[Any],
        uuid: pulumi.Output[str],
        **options: Any,
    ) -> Step:
        """A pre-delete hook for the VM that has `uuid`. It can stop a deletion or a replacement.

        Pulumi deletes dependents first; in a replacement, those that it would have to replace.
        For that the trigger need only depend on the VM. Its value stays, so that nothing runs
        with old credentials for a VM that was lost and is made again.
        """
        triggers = [uuid.apply(lambda _: "")]
        hook = self.on_workstation(
            name, request, delete=step, triggers=triggers, sees_last_result=False, **options
        )
        self.pre_delete_hooks.append(hook)
        return hook

    async def ask(
        self, question: Callable[Given, Answer], *given: Given.args, **named: Given.kwargs
    ) -> Answer | None:
        """Asks the lab something now, also in a preview, and leaves nothing in the state.

        The answer is None in a user's unit test, whose mocks must keep it from any lab.
        """
        if not internals.has_engine():
            return None
        return await asyncio.to_thread(question, *given, **named)


def combined(known: Any, **coming: pulumi.Input[Any]) -> pulumi.Output[dict[str, Any]]:
    """`known` with further keys. It is not searched for Outputs, which is slow in a large plan."""
    return pulumi.Output.all(**coming).apply(lambda values: {**known, **values})


def _as_secret_json(request: pulumi.Output[Any]) -> pulumi.Output[str]:
    return pulumi.Output.secret(request.apply(lambda value: json.dumps(value, sort_keys=True)))


def _options(after: After, **options: Any) -> pulumi.ResourceOptions:
    return pulumi.ResourceOptions(
        depends_on=[item.resource if isinstance(item, Step) else item for item in after],
        # Unless it is a secret, each preview would show the progress of the last update.
        additional_secret_outputs=["stdout", "stderr"],
        **options,
    )
