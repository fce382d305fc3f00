"""The component for one CoreOS machine."""

from collections.abc import Sequence

import pulumi

from okd_infra.components.site import Site
from okd_infra.engine import internals
from okd_infra.engine.steps import Step
from okd_infra.plan import Machine


class OkdNode(pulumi.ComponentResource):
    """A VM with a blank disk, powered on once the steps in `after` are done.

    `token` identifies the install that the VM is created for, and `iso` is the volume in its CD
    drive. The VM keeps the values that it was created with. An existing machine gets no VM.
    """

    @internals.without_stack_traces()
    def __init__(
        self,
        name: str,
        site: Site,
        machine: Machine | str,
        *,
        token: pulumi.Input[str] | None = None,
        iso: pulumi.Input[str | None] = None,
        after: Sequence[Step] = (),
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        self.machine = site.machine(machine)
        super().__init__("okd-infra:index:OkdNode", name, None, opts)
        self.address = str(self.machine.ip)
        earlier: list[pulumi.Resource] = [step.resource for step in (site.preflight, *after)]
        ownership = site.ownership(name, self.machine, self)
        self.vm: pulumi.CustomResource | None = None
        self.locator = {} if self.machine.is_existing else ownership.locator(self.machine)
        token = self.machine.name if token is None else token
        if self.machine.is_existing:
            install = pulumi.Output.from_input(site.plan.install_of(self.machine))
            self.instance = ownership.after_check(install)
            self.token = pulumi.Output.from_input(token)
        else:
            self.vm, self.instance, self.token = ownership.node(
                name, self.machine, parent=self, after=earlier, token=token, iso=iso
            )
            if not site.is_part_of_cluster:
                resize = ownership.resize({self.machine.name: self.instance})
                assert resize is not None
                site.steps.on_workstation(f"{name}-disks", resize, create="resize", parent=self)
        self.register_outputs({"address": self.address, "mac": self.machine.mac})
