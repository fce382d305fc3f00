"""Command resources: steps on a helper, over SSH, and on the workstation.

Any changed input runs a step again, so each is a no-op once it is done. Requests travel on
standard input and results come back on standard output, both as secrets.
"""

import asyncio
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, ParamSpec, TypeVar

import pulumi
from pulumi_command import local, remote

from okd_infra.engine import internals
from okd_infra.engine.archive import delivery_script
from okd_infra.engine.interpreter import interpreter
from okd_infra.engine.timeline import Timeline
from okd_infra.live.access import Access
from okd_infra.live.key_rotation import INSTALL_KEY
from okd_infra.live.ssh import Destination, program_line
from okd_infra.live.unread import UNREAD
from okd_infra.onhelper.protocol import Result, Verb
from okd_infra.plan import Machine

Request = TypeVar("Request", bound=Mapping[str, object])  # `rerun_on` is added to it
Given = ParamSpec("Given")
_DIALS = 60  # some minutes, enough for a helper to reboot


@dataclass(frozen=True)
class Step:
    resource: local.Command | remote.Command

    @cached_property
    def result(self) -> pulumi.Output[dict[str, Any]]:
        return self.resource.stdout.apply(lambda text: json.loads(text or "{}"))

    def public(self, key: str) -> pulumi.Output[str]:
        """A part of the result that is no secret."""
        return pulumi.Output.unsecret(self.result.apply(lambda result: result.get(key, "")))


@dataclass(frozen=True)
class HelperStep(Step, Generic[Result]):
    verb: Verb[Any, Result]

    @cached_property
    def answer(self) -> pulumi.Output[Result | None]:
        """None if the step has never run, as when --target leaves it out."""
        decode = self.verb.decode
        return self.resource.stdout.apply(lambda text: decode(json.loads(text)) if text else None)


@dataclass(frozen=True)
class Link:
    """The way to one instance of a helper."""

    name: str
    machine: Machine
    host_key: pulumi.Output[str]
    instance: pulumi.Output[str]


class Steps:
    def __init__(self, access: Access) -> None:
        self.timeline = Timeline()
        self.pre_delete_hooks: list[Step] = []
        self._access = access

    def deliver(self, link: Link, parent: pulumi.Resource, after: Sequence[Step]) -> Step:
        """Sends the program that the other steps on a helper call."""
        stdin = link.instance.apply(lambda instance: f"# For {instance}\n{delivery_script()}")
        return self._remote(link, "deliver", "sudo -n python3 -", stdin, parent, _resources(after))

    def on_helper(
        self,
        link: Link,
        verb: Verb[Request, Result],
        request: Request | pulumi.Output[Request],
        *,
        parent: pulumi.Resource,
        after: Sequence[Step | pulumi.Resource],
        rerun_on: pulumi.Input[Any] = None,
        protect: bool = False,
    ) -> HelperStep[Result]:
        def text(known: Request) -> pulumi.Output[str]:
            reasons = pulumi.Output.all(link.instance, rerun_on)
            return reasons.apply(lambda values: _json({**known, "rerun_on": values}))

        # Not from_input, which would make an Output of every value in a large request.
        stdin: pulumi.Output[str] = (
            request.apply(text) if isinstance(request, pulumi.Output) else text(request)
        )
        line = program_line(verb)
        step = self._remote(link, verb.name, line, stdin, parent, _resources(after), protect)
        return HelperStep(step.resource, verb)

    def _remote(
        self,
        link: Link,
        label: str,
        line: str,
        stdin: pulumi.Output[str],
        parent: pulumi.Resource,
        after: list[pulumi.Resource],
        protect: bool = False,
    ) -> Step:
        secret: pulumi.Output[str] = pulumi.Output.secret(stdin)
        # No `delete`: what a step leaves goes with the VM, so a dead helper blocks no destroy.
        command = remote.Command(
            f"{link.name}-{label}",
            connection=self._connection(link),
            create=line,
            stdin=secret,
            logging=remote.Logging.STDERR,
            add_previous_output_in_env=False,
            opts=_options(parent, after, protect=protect or None),
        )
        self.timeline.watch(f"{link.machine.name}: {label}", command, after)
        return Step(command)

    def _connection(self, link: Link) -> remote.ConnectionArgs:
        settings = self._access.plan.settings.helper
        key, proxy = pulumi.Output.secret(self._access.private_key), None
        if settings.jump_host:
            user, host, port = Destination.parse(settings.jump_host)
            proxy = remote.ProxyConnectionArgs(host=host, user=user, port=port, private_key=key)
        return remote.ConnectionArgs(
            host=str(link.machine.ip),
            user=settings.user,
            private_key=key,
            host_key=link.host_key,
            dial_error_limit=_DIALS,
            proxy=proxy,
        )

    def on_workstation(
        self,
        prefix: str,
        step: str,
        argument: pulumi.Input[Any] = None,
        *,
        parent: pulumi.Resource | None,
        after: Sequence[Step | pulumi.Resource] = (),
        link: Link | None = None,
        rerun_on: pulumi.Input[Any] = None,
        sees_last_result: bool = False,
    ) -> Step:
        host_keys = {str(link.machine.ip): link.host_key} if link else {}
        inputs = self._local_inputs(step, argument, host_keys, rerun_on)
        inputs["add_previous_output_in_env"] = sees_last_result
        options = _options(parent, _resources(after))
        command = local.Command(f"{prefix}-{step}", create=step, **inputs, opts=options)
        self.timeline.watch(step, command, _resources(after))
        made = Step(command)
        made.result.apply(self._warn)
        return made

    def first_contact(
        self,
        prefix: str,
        machine: Machine,
        instance: pulumi.Input[str],
        *,
        parent: pulumi.Resource,
        after: Sequence[Step | pulumi.Resource],
    ) -> Step:
        """Runs once for each instance. Running it again would pin whatever answers then."""
        address, given = str(machine.ip), self._access.plan.settings.helper.host_key
        inputs = self._local_inputs("contact", address, {address: given} if given else {}, None)
        command = local.Command(
            f"{prefix}-contact",
            create="contact",
            triggers=[instance, address, given or ""],
            **inputs,
            opts=_options(parent, _resources(after), ignore_changes=["stdin", "interpreter"]),
        )
        self.timeline.watch(f"{machine.name}: boot", command, _resources(after))
        return Step(command)

    def authorize_key(
        self,
        prefix: str,
        machine: Machine,
        host_key: pulumi.Output[str],
        instance: pulumi.Output[str],
        install_key: str | None,
        parent: pulumi.Resource,
    ) -> Step:
        """Lets sshPrivateKey in, by the key before it, which only its own last result holds."""
        request = pulumi.Output.all(host_key, instance).apply(
            lambda known: self._access.packed_login(known[0], machine) | {"instance": known[1]}
        )
        inputs = _running(request.apply(_json), sees_last_result=True)
        if install_key:
            inputs["environment"] = pulumi.Output.secret({INSTALL_KEY: install_key})
        # The record drops that key after this update, which is no reason to run again.
        options = _options(parent, [], ignore_changes=["environment"])
        name = f"{prefix}-authorize-key"
        return Step(local.Command(name, create="authorize-key", **inputs, opts=options))

    def on_destroy(
        self,
        prefix: str,
        step: str,
        argument: pulumi.Input[Any] = None,
        *,
        parent: pulumi.Resource,
        link: Link | None = None,
    ) -> Step:
        """A resource of its own, because a step that fails to be created is never deleted."""
        host_keys = {str(link.machine.ip): link.host_key} if link else {}
        inputs = self._local_inputs(step, argument, host_keys, None)
        name = f"{prefix}-{step}-on-destroy"
        return Step(local.Command(name, delete=step, **inputs, opts=_options(parent, [])))

    def before_deleting(
        self,
        name: str,
        step: str,
        request: pulumi.Output[Any],
        uuid: pulumi.Output[str],
        parent: pulumi.Resource,
        **options: Any,
    ) -> Step:
        """Runs before the VM that has `uuid` is deleted, be it in a replacement, and can stop that.

        Pulumi deletes dependents first; in a replacement, those that it would have to replace.
        For that the trigger need only depend on the VM. Its value stays, so that nothing runs
        with old credentials for a VM that was lost and is made again.
        """
        command = local.Command(
            name,
            delete=step,
            triggers=[uuid.apply(lambda _: "")],
            **_running(request.apply(_json)),
            opts=_options(parent, [], **options),
        )
        self.pre_delete_hooks.append(hook := Step(command))
        return hook

    def on_vms(
        self, name: str, step: str, request: pulumi.Output[Any], parent: pulumi.Resource
    ) -> Step:
        """A step that takes no plan, and sees its last result."""
        inputs = _running(request.apply(_json), sees_last_result=True)
        return Step(local.Command(name, create=step, **inputs, opts=_options(parent, [])))

    def lasting(
        self,
        name: str,
        request: pulumi.Output[Any],
        *,
        parent: pulumi.Resource,
        after: Sequence[pulumi.Resource],
        protect: bool | None = None,
        **commands: Any,
    ) -> Step:
        """Stands for a thing that a `create` step makes or a `delete` step removes."""
        inputs = _running(request.apply(_json), sees_last_result=True)
        options = _options(parent, list(after), protect=protect, delete_before_replace=True)
        return Step(local.Command(name, **commands, **inputs, opts=options))

    def on_nodes(
        self,
        name: str,
        step: str,
        request: pulumi.Output[Any],
        parent: pulumi.Resource,
        after: Sequence[Step] = (),
        *,
        sees_last_result: bool = False,
    ) -> Step:
        """A step that takes no plan, and logs in to nodes."""
        options = _options(parent, _resources(after))
        inputs = _running(request.apply(_json), sees_last_result=sees_last_result)
        return Step(local.Command(f"{name}-{step}", create=step, **inputs, opts=options))

    def keep_plan(
        self, prefix: str, parent: pulumi.Resource, after: Step, saved: object = None
    ) -> Step:
        """Runs nothing. From here the okd-infra command learns what the last update began."""
        stdin = pulumi.Output.secret(_json(saved or {"access": self._access.packed()}))
        options = _options(parent, [after.resource])
        return Step(local.Command(f"{prefix}-begun", stdin=stdin, opts=options))

    async def ask(
        self, question: Callable[Given, Result], *given: Given.args, **named: Given.kwargs
    ) -> Result | None:
        """Runs now, also in a preview, and leaves nothing in the state.

        The answer is None in a user's unit test, whose mocks must keep it from any lab.
        """
        if not internals.has_engine():
            return None
        return await asyncio.to_thread(question, *given, **named)

    def _local_inputs(
        self, step: str, argument: pulumi.Input[Any], host_keys: Any, rerun_on: pulumi.Input[Any]
    ) -> dict[str, Any]:
        access = self._access.packed(without=UNREAD[step])
        varying = pulumi.Output.all(argument=argument, host_keys=host_keys, rerun_on=rerun_on)
        return _running(varying.apply(lambda given: _json({"access": access, **given})))

    def _warn(self, result: dict[str, Any]) -> None:
        # Pulumi forgets a command's output once it succeeds. An earlier update's is old news.
        if result.get("warnings") and result["at"] > self.timeline.began:
            pulumi.log.warn(f"live checks:\n{result['warnings']}")


def _running(stdin: pulumi.Output[str], *, sees_last_result: bool = False) -> dict[str, Any]:
    return {
        "interpreter": interpreter(),
        "stdin": pulumi.Output.secret(stdin),
        "logging": local.Logging.STDERR,
        "add_previous_output_in_env": sees_last_result,
    }


def _resources(after: Sequence[Step | pulumi.Resource]) -> list[pulumi.Resource]:
    return [item.resource if isinstance(item, Step) else item for item in after]


def _options(
    parent: pulumi.Resource | None, after: list[pulumi.Resource], **more: Any
) -> pulumi.ResourceOptions:
    return pulumi.ResourceOptions(
        parent=parent, depends_on=after, additional_secret_outputs=["stdout"], **more
    )


def _json(value: object) -> str:
    return json.dumps(value, sort_keys=True)
