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

from okd_infra.engine import backend_lock, internals
from okd_infra.engine.interpreter import interpreter
from okd_infra.plan import Machine
from okd_infra.remote.access import Access
from okd_infra.remote.ssh import Destination

P = ParamSpec("P")
Answer = TypeVar("Answer")
_CONNECTION_ATTEMPTS = 60  # several minutes, enough for a helper to reboot


@dataclass(frozen=True)
class Step:
    """A command resource, with the request that this update has for it."""

    resource: local.Command | remote.Command
    request: pulumi.Output[str]

    @cached_property
    def result(self) -> pulumi.Output[dict[str, Any]]:
        """The command's JSON output. Empty if it has never run, as when --target skips it."""
        return self.resource.stdout.apply(lambda text: json.loads(text or "{}"))

    @property
    def is_done(self) -> pulumi.Output[bool]:
        """Whether the command has run with this update's request. False if --target skipped it."""
        both = pulumi.Output.all(self.request, self.resource.stdin)
        return both.apply(lambda requests: requests[0] == requests[1])

    def public(self, key: str) -> pulumi.Output[str]:
        """Returns one value of the result as an Output that is not secret."""
        return pulumi.Output.unsecret(self.result.apply(lambda result: result.get(key, "")))


After = Sequence[Step | pulumi.Resource]


class Steps:
    def __init__(self, access: Access) -> None:
        self.pre_delete_hooks: list[Step] = []
        self._access = access
        if internals.has_engine() and not pulumi.runtime.is_dry_run():
            backend_lock.note_engine()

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
        """Declares a local command. `create` and `delete` name steps of `okd_infra.live.steps`."""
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
        """Declares a command that runs on a helper over SSH."""
        stdin = _as_secret_json(request)
        # No `delete`, so that a dead helper cannot block a destroy. The files go with the VM.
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
            dial_error_limit=_CONNECTION_ATTEMPTS,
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
        """Declares a pre-delete hook for the VM with `uuid`. It can stop a delete or a replacement.

        Pulumi deletes a VM's dependents first. In a replacement it deletes only those that it may
        have to replace, and for that it is enough that the trigger depends on the VM. The trigger's
        value never changes, so the hook does not run with old credentials when a lost VM is created
        again.
        """
        triggers = [uuid.apply(lambda _: "")]
        hook = self.on_workstation(
            name, request, delete=step, triggers=triggers, sees_last_result=False, **options
        )
        self.pre_delete_hooks.append(hook)
        return hook

    async def ask(
        self, question: Callable[P, Answer], *args: P.args, **kwargs: P.kwargs
    ) -> Answer | None:
        """Calls a function that contacts the lab, even in a preview, and adds nothing to the state.

        Under mocks it returns None without the call, so that a user's unit test reaches no lab.
        """
        if not internals.has_engine():
            return None
        return await asyncio.to_thread(question, *args, **kwargs)


def combined(known: Any, **inputs: pulumi.Input[Any]) -> pulumi.Output[dict[str, Any]]:
    """Adds Inputs to the dict `known`. Pulumi does not search it for Outputs, which is slow."""
    return pulumi.Output.all(**inputs).apply(lambda values: {**known, **values})


def _as_secret_json(request: pulumi.Output[Any]) -> pulumi.Output[str]:
    return pulumi.Output.secret(request.apply(lambda value: json.dumps(value, sort_keys=True)))


def _options(after: After, **options: Any) -> pulumi.ResourceOptions:
    return pulumi.ResourceOptions(
        depends_on=[item.resource if isinstance(item, Step) else item for item in after],
        # If stderr were not secret, each preview would show the progress of the last update.
        additional_secret_outputs=["stdout", "stderr"],
        **options,
    )
