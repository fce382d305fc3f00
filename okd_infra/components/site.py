"""What the components of one lab share: its plan, its secrets and its Proxmox cluster."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import pulumi
from pulumi.runtime.config import CONFIG, get_config_env

from okd_infra.components.steps import Step, Steps
from okd_infra.components.vms import Hypervisor
from okd_infra.config.load import Stack, load
from okd_infra.config.problems import UserError, report
from okd_infra.config.stackfile import Document, from_pulumi
from okd_infra.live.access import Access, secrets_from_environment
from okd_infra.plan import Machine
from okd_infra.render.credentials import Credentials


class Site:
    def __init__(
        self, name: str, stack: Stack, *, parent: pulumi.Resource | None = None, attempt: str = ""
    ) -> None:
        """A new `attempt` makes the live checks run again."""
        self.plan, self.secrets = stack.plan, stack.secrets
        self.credentials = Credentials.of(self.plan, self.secrets)
        self.attempt = attempt
        self.owner = f"{pulumi.get_project()}/{pulumi.get_stack()}"
        assert self.secrets.proxmox_token and self.secrets.ssh_private_key
        access = Access(self.plan, self.secrets.proxmox_token, self.secrets.ssh_private_key)
        self.steps = Steps(access)
        self.hypervisor = Hypervisor(name, access, self.credentials.public_key, parent)
        self._name, self._parent = name, parent
        if stack.warnings:
            pulumi.log.warn(report(source_name(), stack.warnings))

    @classmethod
    def load(cls, name: str = "site", settings: Mapping[str, Any] | None = None) -> "Site":
        """From the stack's config. `settings` replaces sections of it, spelt as in a stack file."""
        try:
            return cls(name, load(stack_document(settings), live=True))
        except UserError as error:
            raise pulumi.RunError(str(error)) from None

    def machine(self, which: Machine | str) -> Machine:
        if found := self.plan.machine(which) if isinstance(which, str) else which:
            return found
        names = ", ".join(machine.name for machine in self.plan.machines)
        raise pulumi.RunError(f"the plan has no machine named {which}\n  use one of: {names}")

    @cached_property
    def preflight(self) -> Step:
        """Comes before every VM."""
        return self.steps.on_workstation(
            self._name, "check-hosts", self.attempt, parent=self._parent, sees_last_result=True
        )


def source_name() -> str:
    return f"Pulumi.{pulumi.get_stack()}.yaml"


def stack_document(settings: Mapping[str, Any] | None) -> Document:
    # pulumi.Config cannot list its keys, and a misspelt one has to be reported.
    values = from_pulumi({**get_config_env(), **(CONFIG.get() or {})})
    return Document(source_name(), {**secrets_from_environment(), **values, **(settings or {})})
