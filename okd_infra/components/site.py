"""What the components of one lab share: its plan, its secrets and its hypervisor."""

import asyncio
from collections.abc import Awaitable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import pulumi
from pulumi_command import local

from okd_infra.components import inputs
from okd_infra.components.args import Args
from okd_infra.config.keys import public_half
from okd_infra.config.project import Project
from okd_infra.config.stackfile import Document, from_pulumi, gather
from okd_infra.config.yamlfile import YamlFile
from okd_infra.engine import internals
from okd_infra.engine.steps import Step, Steps, combined
from okd_infra.errors import UserError, report
from okd_infra.findings import Finding
from okd_infra.hypervisors.ownership import ComponentVms, LabContext, Ownership, PreviousState
from okd_infra.onhelper import protocol
from okd_infra.plan import Machine
from okd_infra.plan.load import Checked, load
from okd_infra.preflight import engine
from okd_infra.remote import ssh
from okd_infra.remote.access import Access, secrets_from_environment
from okd_infra.remote.archive import program_digest
from okd_infra.render import facts
from okd_infra.render.credentials import Credentials
from okd_infra.state.key_material import KeyMaterial
from okd_infra.state.migrate import keys_from_ssh_key


class Site:
    def __init__(
        self,
        name: str,
        checked: Checked,
        *,
        parent: pulumi.Resource | None = None,
        attempt: str = "",
        previous: PreviousState | None = None,
        program_settings: object = None,
        keys: KeyMaterial | None = None,
        unfinished_update: object = None,
    ) -> None:
        """A new `attempt` makes every task run again.

        `program_settings` holds the Outputs that the program passed in. `unfinished_update` is the
        saved request of an earlier update that did not finish. Its edits are not applied.
        """
        self.plan, self.secrets = checked.plan, checked.secrets
        self.attempt = attempt
        self.owner = f"{pulumi.get_project()}/{pulumi.get_stack()}"
        self.is_part_of_cluster = parent is not None
        self.previous = previous or PreviousState()
        assert self.secrets.ssh_private_key
        self.access = Access(
            self.plan,
            (self.plan.hardware.secrets and self.secrets.proxmox_token) or "",
            self.secrets.ssh_private_key,
            storage_token=self.secrets.storage_token or "",
        )
        self.public_key = public_half(self.secrets.ssh_private_key)
        self._saved_keys, self._unfinished_update = keys, unfinished_update
        self._serial_key = keys.serial_key if keys else self.public_key
        self.steps = Steps(self.access)
        self._name, self._parent, self._program_settings = name, parent, program_settings
        if checked.warnings:
            pulumi.log.warn(report(source_name(), checked.warnings))

    @classmethod
    def load(cls, name: str = "site", settings: Args | None = None) -> "Site":
        """Loads the stack's config. `settings` replaces sections of it, and uses the same keys."""
        try:
            return cls(name, load(stack_document(settings), live=True), program_settings=settings)
        except UserError as error:
            raise pulumi.RunError(str(error)) from None

    def machine(self, which: Machine | str) -> Machine:
        if found := self.plan.machine(which) if isinstance(which, str) else which:
            return found
        names = ", ".join(machine.name for machine in self.plan.machines)
        raise pulumi.RunError(f"the plan has no machine named {which}\n  use one of: {names}")

    def request(self, **more: pulumi.Input[Any]) -> pulumi.Output[dict[str, Any]]:
        """Builds the request of a workstation step that needs the whole plan."""
        return combined({"access": self.access.packed()}, **more)

    @cached_property
    def preflight(self) -> Step:
        """The step `check-hosts`, which runs before any VM is created.

        The okd-infra command reads the settings of the latest update from its request.
        """
        # This dependency makes a destroy delete the VMs before the resources that made the secrets.
        outputs = inputs.outputs_in(self._program_settings)
        sources = pulumi.Output.all(*outputs).apply(lambda _: None)
        checked = self.steps.on_workstation(
            f"{self._name}-check-hosts",
            self.request(
                attempt=self.attempt,
                serial_key=self._serial_key,
                program=program_digest(),
                begun=self._unfinished_update,
                sources=sources,
            ),
            create="check-hosts",
            parent=self._parent,
        )
        self.show_warnings_of(checked)
        checked.resource.urn.apply(lambda _: _warn_of_old_engine())
        return checked

    @cached_property
    def update_id(self) -> pulumi.Output[str]:
        """An id that changes with the plan. Every phase takes it, so every edit runs them all."""
        return self.preflight.public("update_id")

    def show_warnings_of(self, step: Step) -> None:
        """Logs a step's warnings, because Pulumi hides a command's output once it succeeds."""
        finished_update = self.previous.record.update_id if self.previous.record else None

        def show(result: dict[str, Any]) -> None:
            if result.get("warnings") and result.get("update_id") not in (None, finished_update):
                pulumi.log.warn(f"live checks:\n{result['warnings']}")

        step.result.apply(show)

    @cached_property
    def is_protected(self) -> bool:
        """Whether a destroy must be refused."""
        has_helper_vm = not self.plan.helpers[0].is_existing
        return self.is_part_of_cluster and (
            self.plan.settings.protect or (has_helper_vm and self.has_volumes)
        )

    @cached_property
    def keys(self) -> pulumi.Output[KeyMaterial]:
        """The stack's key material: from the record, or from `check-hosts` until there is one."""
        if self._saved_keys:
            return pulumi.Output.from_input(self._saved_keys)

        def first(result: dict[str, Any]) -> KeyMaterial:
            if "keys" not in result:  # --target has skipped that step, or it is mocked
                return keys_from_ssh_key(self.access.private_key, self.plan.zone)
            keys = KeyMaterial(**result["keys"])
            return replace(keys, serial_key=self._serial_key)

        return self.preflight.result.apply(first)

    @cached_property
    def proxmox_cas(self) -> pulumi.Input[str]:
        """The CAs that the Proxmox storage driver must trust.

        Without that driver it is a plain value, so a preview need not wait for `check-hosts`.
        """
        if not any(each.proxmox for each in self.plan.settings.storage.values()):
            return ""
        return self.preflight.result.apply(lambda result: result.get("authorities", ""))

    @cached_property
    def credentials(self) -> pulumi.Output[Credentials]:
        return self.keys.apply(lambda keys: Credentials.of(self.plan, self.secrets, keys))

    @cached_property
    def has_volumes(self) -> bool:
        """Whether the helper holds NFS volumes, and so must be protected.

        Turning finish.nfs off fails while PVCs use it, and the protection must then stay.
        """
        host_key = self.previous.nfs_host_key
        if self.plan.settings.finish.nfs or not host_key:
            return self.plan.settings.finish.nfs
        return internals.awaited(self.steps.ask(self._are_volumes_in_use, host_key)) is not False

    def _are_volumes_in_use(self, host_key: str) -> bool:
        """Asks the helper whether PVCs use its volumes. With no answer, assumes that they do."""
        request = protocol.LabRequest(lab=facts.lab(self.plan))
        with suppress(UserError), ssh.unpacked(self.access.packed_login(host_key)) as shell:
            return shell.call(protocol.VOLUMES, request)["are_in_use"]
        return True

    @cached_property
    def lifetime(self) -> pulumi.Resource:
        """A resource for `deleted_with`, which is deleted only when the whole lab is.

        It has neither the component's name nor a parent, because an alias of either would leave an
        older engine's `deleted_with` pointing at nothing, and the state invalid.
        """
        after = pulumi.ResourceOptions(depends_on=[self.preflight.resource])
        return local.Command(f"{self.plan.tag}-lifetime", opts=after)

    def ownership(self, name: str, machine: Machine, component: pulumi.Resource) -> Ownership:
        """Returns what declares a machine's VM: the Cluster's Ownership, or a standalone one."""
        if self.is_part_of_cluster:
            return self.cluster_ownership
        child = pulumi.ResourceOptions(parent=component)
        machines = [] if machine.is_existing else [machine]
        id_source = local.Command(f"{name}-identity", opts=child)
        return self._ownership(name, machines, id_source, component)

    @cached_property
    def cluster_ownership(self) -> Ownership:
        assert self._parent
        return self._ownership(self._name, self.plan.vms, self.preflight.resource, self._parent)

    @cached_property
    def _lab(self) -> LabContext:
        return LabContext(
            self._name,
            self._parent,
            self.plan,
            self.public_key,
            self._serial_key,
            self.steps,
            self.preflight,
            self.previous,
            access=self.access if self.is_part_of_cluster else None,
            lifetime=self.lifetime if self.is_part_of_cluster else None,
        )

    def _ownership(
        self,
        name: str,
        machines: Sequence[Machine],
        id_source: pulumi.CustomResource,
        component: pulumi.Resource,
    ) -> Ownership:
        component_vms = ComponentVms(self._lab, name, component, machines, id_source)
        return self.access.hypervisor.ownership()(component_vms)


def source_name() -> str:
    return str(_project().stack_file(pulumi.get_stack()))


def stack_document(settings: Args | None) -> Document:
    """Returns the config from Pulumi, with the program's settings applied.

    The files are read too, because only they show a setting that Pulumi has ignored.
    """
    values = from_pulumi(internals.whole_config())
    project, settings = _project(), inputs.known(settings or {})
    document = gather(project.stack_file(pulumi.get_stack()), project)
    return document.resolved({**secrets_from_environment(), **values, **settings}, settings)


def _project() -> Project:
    # An old engine does not report the project root, but starts the program in or below it.
    project = Project.nearest(_root() or Path())
    if project.name == pulumi.get_project():
        return project
    return Project(YamlFile(Path("Pulumi.yaml"), {"name": pulumi.get_project()}))


def _root() -> Path | None:
    root = Path(pulumi.get_root_directory() or "")
    return root if root.is_absolute() else None


@cache
def _warn_of_old_engine() -> None:
    """Warns of an old Pulumi, during the update only, so that `pulumi up` prints it once."""

    def warn(found: Finding | None) -> None:
        if found:
            pulumi.log.warn(f"{found.message}; {found.fix}")

    # An engine that reports the project root is recent enough.
    if internals.has_engine() and not (_root() or pulumi.runtime.is_dry_run()):
        asked: Awaitable[Finding | None] = asyncio.to_thread(engine.outdated)
        answer: pulumi.Output[Finding | None] = pulumi.Output.from_input(asked)
        answer.apply(warn)
