"""The component for a whole lab: its helpers, its nodes and the install."""

from collections.abc import Collection, Sequence
from datetime import UTC, datetime
from typing import Any

import pulumi

from okd_infra.components import backup_guard, inputs, loading, saving
from okd_infra.components.args import Args
from okd_infra.components.helper_node import HelperNode
from okd_infra.components.okd_node import OkdNode
from okd_infra.components.phases import Phases
from okd_infra.components.site import Site, stack_document
from okd_infra.engine import internals
from okd_infra.engine.last_outputs import LastOutputs
from okd_infra.engine.steps import Step
from okd_infra.errors import set_command
from okd_infra.plan import Machine, Plan
from okd_infra.render import addon_requests, kubeconfig, records, requests, serving
from okd_infra.state.changes import changes, format_changes

_LONG_OUTPUTS = "machines", "dnsRecords", "hostsFile"


class Cluster(pulumi.ComponentResource):
    """A cluster with its helpers, built from the stack's config.

    `settings` replaces sections of that config, and uses the same keys. The component adds one
    secret output to the stack: the record of the installed cluster.
    """

    @internals.without_stack_traces()
    def __init__(
        self,
        name: str,
        settings: Args | None = None,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        may_have_alias = bool(opts and (opts.aliases or opts.parent))  # it inherits aliases
        last = LastOutputs()
        loaded = loading.load_cluster(name, settings, last, may_have_alias=may_have_alias)
        record, previous, deployed = loaded.record, loaded.previous, loaded.deployed
        super().__init__("okd-infra:index:Cluster", name, None, opts)
        self._prefix, self._record = name, record
        saved = record or previous.reinstall_state
        self.site = Site(
            name,
            loaded.checked,
            parent=self,
            # Until the install is done, every update is a new attempt. So it repeats the checks,
            # including those of the certificates.
            attempt=record.attempt if record else datetime.now(UTC).isoformat(),
            previous=previous,
            program_settings=inputs.outputs_with_values(settings) if deployed else settings,
            keys=saved.keys if saved else None,
            unfinished_update=deployed.requests.get("begun") if deployed else None,
        )
        self.plan = self.site.plan
        self.api_url, self.console_url = self.plan.api_url, self.plan.console_url
        with last.kept_if_refused():
            backup_guard.check_edit(self.site, record)
        if pulumi.runtime.is_dry_run() and not deployed:
            self._list_changes(stack_document(settings).encrypted_keys)

        self.helpers = [self._make_helper("helper", self.plan.helpers[0])]
        backup_guard.add_hook(f"{name}-helper", self.site, self.helpers[0], record)
        phases = Phases(name, self, self.site, self.helpers, deployed)
        phases.add_configure()
        if self.plan.helpers[1:]:
            self._add_second_helper()
        prepared = phases.add_prepare(after=self._iso_cleanup())
        self.nodes = {node.name: self._make_node(node, prepared) for node in self.plan.nodes}
        if phases.has_addons:
            self._add_addon_removal_hook()
        converged = phases.add_converge(prepared, self.nodes)
        if not deployed:  # a command's update deletes nothing
            self.site.cluster_ownership.clean_up_after(converged)

        self.kubeconfig: pulumi.Output[str] = self._credential(converged, "kubeconfig")
        # A stack from 0.1.0 keeps its kubeconfig unchanged. Otherwise Pulumi could replace every
        # resource that the user's program has made with it.
        if previous.names_images or self.plan.settings.certificates:
            self.kubeconfig = self.kubeconfig.apply(
                lambda text: text and kubeconfig.portable(text, self.plan)
            )
        self.kubeadmin_password = self._credential(converged, "kubeadmin_password")
        saving.save_record(
            name,
            self.site,
            self.helpers,
            converged,
            is_run_by_command=deployed is not None,
        )
        # Tells the okd-infra command which sections come from the program, not the stack file.
        from_program = sorted(deployed.from_program if deployed else settings or ())
        self.register_outputs(
            {"apiUrl": self.api_url, "consoleUrl": self.console_url, "fromProgram": from_program}
        )

    @property
    def outputs(self) -> dict[str, Any]:
        plan, root = self.plan, self.certificate_authority
        return {
            "consoleUrl": self.console_url,
            "apiUrl": self.api_url,
            "machines": [machine.summary() for machine in plan.machines],
            "dnsRecords": [" ".join(record) for record in plan.dns_records],
            "hostsFile": records.workstation_hosts(plan),
            "nextStep": _next_step(plan),
            "kubeconfig": self.kubeconfig,
            "kubeadminPassword": self.kubeadmin_password,
            **({} if root is None else {"certificateAuthority": root}),
        }

    @property
    def certificate_authority(self) -> pulumi.Output[str] | None:
        """The root certificate of `certificates.mode: private`, in PEM."""
        certificates = self.plan.settings.certificates
        if not (certificates and certificates.mode == "private"):
            return None
        root = self.site.keys.apply(lambda keys: serving.authority(self.plan, keys.private_ca_seed))
        return pulumi.Output.unsecret(root.apply(lambda pair: pair[0]))

    def export(self, *, details: bool = False) -> None:
        """Makes `outputs` the stack's outputs.

        `machines`, `dnsRecords` and `hostsFile` need `details`, because Pulumi prints the outputs
        after an error, where these would push it off the screen.
        """
        for key, value in self.outputs.items():
            if details or key not in _LONG_OUTPUTS:
                pulumi.export(key, value)

    def _list_changes(self, encrypted_keys: Collection[str]) -> None:
        if found := changes(self._record, self.plan, self.site.secrets, encrypted_keys):
            pulumi.log.info(format_changes(found), self)

    def _make_helper(self, name: str, machine: Machine, after: Sequence[Step] = ()) -> HelperNode:
        child = pulumi.ResourceOptions(parent=self)
        return HelperNode(f"{self._prefix}-{name}", self.site, machine, after=after, opts=child)

    def _add_second_helper(self) -> None:
        """Adds the second helper, which is updated after the first so that one always serves.

        Its files always wait for the first helper. Its VM waits too, once the cluster is installed.
        """
        first = [self.helpers[0].configured]
        second = self._make_helper("helper-2", self.plan.helpers[1], first if self._record else [])
        backup_guard.add_hook(f"{self._prefix}-helper-2", self.site, second, self._record)
        second.configure(after=first)
        self.helpers.append(second)

    def _iso_cleanup(self) -> list[Step]:
        """Adds the step that deletes leftover ISOs in a destroy.

        PREPARE cannot do that, because Pulumi never deletes a resource whose create failed.
        """
        if self.plan.settings.cluster.boot != "iso":
            return []
        # The ISOs are named after the lab, so a stack that does not own it must never remove them.
        ownership = self.site.cluster_ownership
        cleanup = self.site.steps.on_workstation(
            f"{self._prefix}-remove-isos-on-destroy",
            self.site.request(argument=ownership.after_check(ownership.id)),
            delete="remove-isos",
            sees_last_result=False,
            parent=self,
        )
        return [cleanup]

    def _make_node(self, machine: Machine, prepared: Step) -> OkdNode:
        iso = None
        # Only a new node gets an ISO here. That of an installed node has been deleted.
        if self.plan.settings.cluster.boot == "iso" and self.site.previous.is_unfinished(machine):
            uploaded = prepared.result.apply(lambda result: result.get("isos") or {"volumes": {}})
            volume = uploaded.apply(lambda isos: isos["volumes"].get(machine.name, ""))
            iso = pulumi.Output.unsecret(volume)
        node = OkdNode(
            f"{self._prefix}-node-{machine.name}",
            self.site,
            machine,
            token=self._record.identity["token"] if self._record else prepared.public("token"),
            iso=iso,
            after=[prepared],
            opts=pulumi.ResourceOptions(parent=self),
        )
        if machine.role != "bootstrap":
            self._add_drain_hook(node)
        return node

    def _add_drain_hook(self, node: OkdNode) -> None:
        """Adds the pre-delete hook that drains a worker, and refuses for a control-plane node."""
        helper = self.helpers[0]
        to_delete = node.instance.apply(
            lambda vm: requests.node_to_delete(self.plan, node.machine, vm)
        )
        self.site.steps.before_deleting(
            f"{self._prefix}-node-{node.machine.name}-drain",
            "retire-node",
            helper.hook_request(retire=to_delete, **node.locator),
            node.instance,
            after=[helper.checked],
            parent=node,
            deleted_with=self.site.lifetime,
        )

    def _add_addon_removal_hook(self) -> None:
        """Adds the hook that checks that all add-ons are gone when the last one is removed."""
        helper = self.helpers[0]
        self.site.steps.before_deleting(
            f"{self._prefix}-remove-extras",
            "remove-extras",
            helper.hook_request(removal=addon_requests.removal(self.plan)),
            pulumi.Output.from_input(""),
            after=[helper.checked],
            parent=self,
            deleted_with=self.site.lifetime,
        )

    def _credential(self, converged: Step, key: str) -> pulumi.Output[str]:
        """Returns a credential of the cluster. Resources that use it wait for CONVERGE to end."""
        earlier = str(dict(self._record.identity)[key]) if self._record else None
        identity = converged.result.apply(lambda result: result.get("summary", {}).get("identity"))
        return internals.secret_or_else(identity.apply(lambda known: known and known[key]), earlier)


def _next_step(plan: Plan) -> str:
    """Returns the command to run next. Pulumi cuts an output off after 150 characters."""
    if plan.bootstrap:
        return f"{set_command('bootstrap')} false && pulumi up && okd-infra console"
    return "okd-infra console"
