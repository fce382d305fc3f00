"""The machine that gives the cluster its DNS, DHCP, boot files, balancer and time."""

from collections.abc import Callable, Sequence
from functools import partial

import pulumi

from okd_infra.components.site import Site
from okd_infra.engine.steps import Link, Step
from okd_infra.onhelper import protocol
from okd_infra.plan import Machine
from okd_infra.render import requests

TYPE = "okd-infra:index:HelperNode"


class HelperNode(pulumi.ComponentResource):
    """`machine` defaults to the plan's first helper.

    Its files wait for the steps that `before_files` returns. A Cluster calls `configure` itself.
    Its VM waits for those in `after`. `install_key` is an earlier key that may still be in use.
    """

    def __init__(
        self,
        name: str,
        site: Site,
        machine: Machine | str | None = None,
        *,
        before_files: Callable[["HelperNode"], Sequence[Step]] = lambda _: (),
        after: Sequence[Step] = (),
        install_key: str | None = None,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        plan, steps = site.plan, site.steps
        self.machine = site.machine(machine or plan.helpers[0])
        super().__init__(TYPE, name, None, opts)
        self.address = str(self.machine.ip)
        self._site, ownership = site, site.ownership(name, self.machine, self)
        self.vm: pulumi.CustomResource | None = None
        self.disks: Step | None = None
        if self.machine.is_existing:
            uuid = ownership.once_granted(pulumi.Output.from_input(""))
        else:
            self.vm, uuid, _ = ownership.helper(
                name,
                self.machine,
                parent=self,
                after=[step.resource for step in after],
                holds_volumes=site.has_volumes and self.machine == plan.helpers[0],
            )
            self.disks = ownership.fit(name, {self.machine.name: uuid}, self)
        contact = steps.first_contact(
            name, self.machine, uuid, parent=self, after=[self.vm or site.preflight]
        )
        self.host_key = contact.public("host_key")
        instance = pulumi.Output.format("{0} {1}", uuid, self.host_key)
        self.earlier_keys: pulumi.Output[list[str]] = pulumi.Output.from_input([])
        host_key = self.host_key
        if site.is_of_cluster:
            authorized = steps.authorize_key(
                name, self.machine, host_key, instance, install_key, self
            )
            self.earlier_keys = authorized.result.apply(lambda result: result.get("keys", [])[1:])
            # Whatever logs in to the helper needs its host key, and so waits for this step.
            host_key = pulumi.Output.all(host_key, authorized.result).apply(lambda both: both[0])
        self.link = Link(name, self.machine, host_key, instance)

        if plan.shared_address and site.is_of_cluster:
            self._hand_over_at_last(name, uuid)

        first = [contact]
        if not self.vm:
            which = {"address": self.address, "owner": site.owner}
            first.append(steps.on_destroy(name, "leave-helper", which, parent=self, link=self.link))
        delivered = steps.deliver(self.link, self, first)
        is_first = self.machine == plan.helpers[0]
        self.checked = self._check(name, delivered) if is_first else delivered
        setup = site.credentials.apply(partial(requests.setup, plan, self.machine))
        roomy = [delivered, self.disks] if self.disks else [delivered]  # it grows the file system
        self._packages = steps.on_helper(self.link, protocol.SETUP, setup, parent=self, after=roomy)
        if not site.is_of_cluster:
            self.configure(before_files(self))
        # The okd-infra command finds the pinned key here, also during the first update.
        self.register_outputs({"address": self.address, "hostKey": self.host_key})

    def configure(self, after: Sequence[Step]) -> None:
        """Pushes the daemons' files."""
        site = self._site
        self.configured = site.steps.on_helper(
            self.link,
            protocol.FILES,
            site.credentials.apply(partial(requests.files, site.plan, self.machine)),
            parent=self,
            after=[self._packages, self.checked, *after],
        )

    def _hand_over_at_last(self, name: str, uuid: pulumi.Output[str]) -> None:
        site, address = self._site, str(self._site.plan.shared_address)
        login = self.link.host_key.apply(lambda key: site.access.packed_login(key, self.machine))
        request = login.apply(lambda known: known | {"address": address})
        site.steps.before_deleting(
            f"{name}-hand-over", "hand-over", request, uuid, self, deleted_with=site.lifetime
        )

    def _check(self, name: str, delivered: Step) -> Step:
        site = self._site
        return site.steps.on_workstation(
            name, "check-lab", parent=self, after=[delivered], link=self.link, rerun_on=site.attempt
        )
