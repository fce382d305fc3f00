"""The machine that gives the cluster its DNS, DHCP, boot files, load balancer and time."""

from collections.abc import Sequence
from typing import Any

import pulumi

from okd_infra.components.site import Site
from okd_infra.engine import internals
from okd_infra.engine.steps import Step
from okd_infra.onhelper import protocol
from okd_infra.plan import Machine
from okd_infra.reconcile import configure
from okd_infra.reconcile.key_rotation import INSTALL_KEY
from okd_infra.remote.archive import program_digest
from okd_infra.remote.ssh import program_line

TYPE = "okd-infra:index:HelperNode"


class HelperNode(pulumi.ComponentResource):
    """A helper, with its VM and its files. `machine` defaults to the plan's first helper.

    The VM waits for the steps in `after`. Inside a Cluster, the Cluster calls `configure`.
    """

    @internals.without_stack_traces()
    def __init__(
        self,
        name: str,
        site: Site,
        machine: Machine | str | None = None,
        *,
        after: Sequence[Step] = (),
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        self.machine = site.machine(machine or site.plan.helpers[0])
        super().__init__(TYPE, name, None, opts)
        self.address = str(self.machine.ip)
        self._prefix, self._site = name, site
        ownership = site.ownership(name, self.machine, self)
        self.vm: pulumi.CustomResource | None = None
        resize = None
        if self.machine.is_existing:
            uuid = ownership.after_check(pulumi.Output.from_input(""))
        else:
            self.vm, uuid, _ = ownership.helper(
                name,
                self.machine,
                parent=self,
                after=[step.resource for step in after],
                holds_volumes=site.has_volumes and self.machine == site.plan.helpers[0],
            )
            resize = ownership.resize({self.machine.name: uuid})
        self.uuid = uuid  # a hook that takes it runs before the guard, which may delete the VM
        self.host_key = self._contact(uuid).public("host_key")
        # Changes whenever the VM is created again, even with the same address and id.
        self.instance = pulumi.Output.format("{0} {1}", uuid, self.host_key)
        self.checked = self._check(resize)
        if site.plan.shared_address and site.is_part_of_cluster:
            self._add_failover_hook()
        if not site.is_part_of_cluster:
            self.configure()
        # The okd-infra command reads the pinned host key here, even during the first update.
        self.register_outputs({"address": self.address, "hostKey": self.host_key})

    @property
    def earlier_keys(self) -> pulumi.Output[list[str]]:
        """The previous SSH private keys, which the nodes may still need."""
        return self.checked.result.apply(lambda result: result.get("keys", [])[1:])

    def hook_request(self, **more: Any) -> pulumi.Output[dict[str, Any]]:
        """Builds the request of a hook that logs in here. The hook must depend on `checked`."""
        access = self._site.access
        known = pulumi.Output.all(self.host_key, pulumi.Output.all(**more))
        return known.apply(lambda both: access.packed_login(both[0], self.machine) | both[1])

    def configure(
        self,
        cluster: pulumi.Output[protocol.StoreCredentials] | None = None,
        after: Sequence[Step] = (),
        aliases: Sequence[pulumi.Alias] = (),
    ) -> None:
        """Adds the phase CONFIGURE."""
        site = self._site

        def request(known: list[Any]) -> dict[str, Any]:
            credentials, cluster, instance, update_id = known
            phase = configure.request(site.plan, self.machine, credentials, site.attempt, cluster)
            return {**phase, "instance": instance, "update_id": update_id}

        known = pulumi.Output.all(site.credentials, cluster, self.instance, site.update_id)
        self.configured = site.steps.on_helper(
            f"{self._prefix}-configure",
            program_line(protocol.CONFIGURE),
            known.apply(request),
            site.steps.connection(self.machine, self.host_key),
            after=[self.checked, *after],
            parent=self,
            aliases=list(aliases),
        )
        if self.machine == site.plan.helpers[0]:
            self._show_files()

    def _show_files(self) -> None:
        """Lets `pulumi preview --diff` show the changed lines, which CONFIGURE's request hides."""
        lines = configure.lines_to_show(self._site.plan, self.machine)
        options = pulumi.ResourceOptions(
            parent=self,
            depends_on=[self.configured.resource],  # saved only after they are applied
            protect=self._site.is_protected or None,
        )
        pulumi.ComponentResource(
            "okd-infra:index:Files", f"{self._prefix}-files", {"lines": lines}, options
        ).register_outputs({})

    def _contact(self, uuid: pulumi.Output[str]) -> Step:
        """Adds the step that pins the helper's SSH host key.

        The step runs only once for each VM, because a second run would trust whichever key answers.
        """
        site, configured_key = self._site, self._site.plan.settings.helper.host_key
        host_keys = {self.address: configured_key} if configured_key else {}
        return site.steps.on_workstation(
            f"{self._prefix}-contact",
            site.request(argument=self.address, host_keys=host_keys),
            create="contact",
            triggers=[uuid, self.address, configured_key or ""],
            sees_last_result=False,
            after=[self.vm or site.preflight],
            parent=self,
            ignore_changes=["stdin", "interpreter"],
        )

    def _check(self, resize: pulumi.Output[Any] | None) -> Step:
        """Adds the step that prepares the helper for CONFIGURE and checks the network."""
        site, host_keys = self._site, {self.address: self.host_key}
        after = []
        if not self.vm:
            # A separate resource, because Pulumi never deletes a command whose create failed.
            argument = {"address": self.address, "owner": site.owner}
            cleanup = site.steps.on_workstation(
                f"{self._prefix}-leave-helper-on-destroy",
                site.request(argument=argument, host_keys=host_keys),
                delete="leave-helper",
                sees_last_result=False,
                parent=self,
            )
            after.append(cleanup)
        install_key = site.previous.record.node_key if site.previous.record else None
        step = site.steps.on_workstation(
            f"{self._prefix}-check",
            site.request(
                address=self.address,
                host_keys=host_keys,
                instance=self.instance,
                program=program_digest(),
                resize=resize,
                attempt=site.attempt,
                update_id=site.update_id,
            ),
            create="check-helper",
            environment=pulumi.Output.secret({INSTALL_KEY: install_key}) if install_key else None,
            after=after,
            parent=self,
            # The record drops this key after the update, and that must not run the step again.
            ignore_changes=["environment"],
        )
        site.show_warnings_of(step)
        return step

    def _add_failover_hook(self) -> None:
        site = self._site
        site.steps.before_deleting(
            f"{self._prefix}-hand-over",
            "hand-over",
            self.hook_request(address=str(site.plan.shared_address)),
            self.uuid,
            after=[self.checked],
            parent=self,
            deleted_with=site.lifetime,
        )
