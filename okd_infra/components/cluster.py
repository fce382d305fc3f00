"""The whole lab: helpers, nodes and the install."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from datetime import UTC, datetime
from functools import cached_property, partial
from typing import Any

import pulumi

from okd_infra.components import backup_guard, inputs, loading, memory
from okd_infra.components.args import Args
from okd_infra.components.helper_node import HelperNode
from okd_infra.components.okd_node import OkdNode
from okd_infra.components.site import Site
from okd_infra.config.keys import public_half
from okd_infra.engine.last_outputs import LastOutputs
from okd_infra.engine.steps import HelperStep, Request, Step
from okd_infra.errors import set_command
from okd_infra.onhelper import authorized_keys, protocol
from okd_infra.onhelper.protocol import Identity, Prepared, Recall, Result, Verb
from okd_infra.plan import Machine, Plan
from okd_infra.render import (
    downloads,
    extras,
    finishing,
    kubeconfig,
    nodes,
    records,
    requests,
    serving,
)
from okd_infra.state.facts import frozen_facts


class Cluster(pulumi.ComponentResource):
    """Built from the stack's config. `settings` replaces sections of it, spelt as they are there.

    It adds one secret output to the stack, in which it remembers the installed cluster.
    """

    def __init__(
        self,
        name: str,
        settings: Args | None = None,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        may_have_alias = bool(opts and (opts.aliases or opts.parent))  # a parent's are inherited
        last = LastOutputs()
        recalled_stack = loading.recall(name, settings, last, may_have_alias=may_have_alias)
        checked, self._record, past, self._deployed = recalled_stack
        super().__init__("okd-infra:index:Cluster", name, None, opts)
        self._prefix = name
        # Until the install is done, each update checks again, and looks at the certificates' age.
        attempt = self._record.attempt if self._record else datetime.now(UTC).isoformat()
        kept = self._record or past.remains
        sources = inputs.with_values(settings) if self._deployed else settings
        self.site = Site(
            name,
            checked,
            parent=self,
            attempt=attempt,
            past=past,
            given=sources,
            keys=kept.keys if kept else None,
        )
        self.plan = self.site.plan
        with last.kept_if_refused():
            backup_guard.check_edit(self.site, self._record)
        saved = self._deployed.requests.get("begun") if self._deployed else None
        begun = self.site.steps.keep_plan(name, self, self.site.preflight, saved)

        self.helpers = [self._make_helper("helper", self.plan.helpers[0], after=[])]
        backup_guard.add_hook(f"{name}-helper", self.site, self.helpers[0], self._record)
        recalled = self._recall()
        # An update, not a delete: it precedes the new files, and a destroy never waits for it.
        vacated = self._on_helper(
            protocol.VACATE, requests.vacate(self.plan), [recalled], rerun_on=attempt
        )
        self.helpers[0].configure([vacated])
        if self.plan.helpers[1:]:
            self._add_second_helper()
        prepared = self._prepare(recalled)
        media = self._upload_isos(prepared) if self.plan.settings.cluster.boot == "iso" else None
        self.nodes = self._make_nodes(prepared, media, self._prepare_cards())
        instances = {name: node.instance for name, node in self.nodes.items()}
        self._disks = self.site.whole_ownership.fit(f"{name}-nodes", instances, self)
        media = media and self._insert_isos(media, instances)
        opened, seated = self._seat_members(instances, prepared)
        installed = self._install([media or prepared, *opened], vacated)
        done = self._finish(installed, seated, media)

        # Whatever a user's program builds on these waits for the finishing steps too.
        identity = pulumi.Output.all(*(step.result for step in (installed, *done))).apply(
            lambda results: results[0]
        )
        self.kubeconfig: pulumi.Output[str] = self._credential(identity, "kubeconfig")
        # A new kubeconfig can replace all that a program of 0.1.0's has made with it.
        if past.names_images or self.plan.settings.certificates:
            self.kubeconfig = self.kubeconfig.apply(
                lambda text: text and kubeconfig.portable(text, self.plan)
            )
        self.kubeadmin_password: pulumi.Output[str] = self._credential(
            identity, "kubeadmin_password"
        )
        self.api_url, self.console_url = self.plan.api_url, self.plan.console_url
        self._remember(identity, [begun, installed, *done])
        self.site.steps.timeline.show_when_done()
        # The okd-infra command does not look for these sections in the stack file.
        given = {
            "fromProgram": sorted(self._deployed.from_program if self._deployed else settings or ())
        }
        self.register_outputs({"apiUrl": self.api_url, "consoleUrl": self.console_url, **given})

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
        """The root of `certificates.mode: private`, in PEM."""
        given = self.plan.settings.certificates
        if not (given and given.mode == "private"):
            return None
        root = self.site.keys.apply(lambda keys: serving.authority(self.plan, keys.private_ca_seed))
        return pulumi.Output.unsecret(root.apply(lambda pair: pair[0]))

    @cached_property
    def _helper_login(self) -> pulumi.Output[dict[str, Any]]:
        return self.helpers[0].link.host_key.apply(self.site.access.packed_login)

    @cached_property
    def _node_login(self) -> pulumi.Output[dict[str, Any]]:
        """The nodes take a new key only at the end of the update."""
        return _merged(self._helper_login, earlier_keys=self.helpers[0].earlier_keys)

    @cached_property
    def _keys(self) -> pulumi.Output[protocol.Keys]:
        current, listed = self.site.public_key, "\n".join(self.plan.settings.cluster.ssh_keys)

        def keys(known: list[Any]) -> protocol.Keys:
            material, earlier = known[0].including(current), map(public_half, known[1])
            others = {*material.public_keys, *earlier} - {current}
            former = sorted(key for key in others if not authorized_keys.lists(listed, key))
            return protocol.Keys(material=asdict(material), current=current, former=former)

        return pulumi.Output.all(self.site.keys, self.helpers[0].earlier_keys).apply(keys)

    def export(self) -> None:
        """Makes `outputs` the stack's outputs."""
        for key, value in self.outputs.items():
            pulumi.export(key, value)

    def _make_helper(self, name: str, machine: Machine, after: Sequence[Step]) -> HelperNode:
        child = pulumi.ResourceOptions(parent=self)
        install_key = self._record.node_key if self._record else None
        if install_key == self.site.access.private_key:
            install_key = None
        return HelperNode(
            f"{self._prefix}-{name}",
            self.site,
            machine,
            after=after,
            install_key=install_key,
            opts=child,
        )

    def _add_second_helper(self) -> None:
        """Its files, and once there is a cluster its VM, wait for the first: one always serves."""
        first = [self.helpers[0].configured]
        second = self._make_helper("helper-2", self.plan.helpers[1], first if self._record else [])
        second.configure(first)
        self.helpers.append(second)

    def _recall(self) -> Step:
        helper, record, frozen = self.helpers[0], self._record, frozen_facts(self.plan)

        def recall(known: list[Any]) -> Recall:
            instance, keys = known
            finished = record.to_inherit(instance) if record else None
            return Recall(
                keys=keys,
                identity=record.identity if record and finished is not None else None,
                finished=finished or {},
                frozen=frozen,
                owner=self.site.owner,
            )

        # After the checks, so that no download disturbs their timing of the disk.
        return self._on_helper(
            protocol.RECALL,
            pulumi.Output.all(helper.link.instance, self._keys).apply(recall),
            [helper.checked],
        )

    def _prepare(self, recalled: Step) -> HelperStep[Prepared]:
        # A failed step stops all others, and a cluster that has lost its helper needs DNS first.
        after = self.helpers[0].configured if self._record else recalled
        request = self.site.credentials.apply(partial(requests.prepare, self.plan))
        attempt = self.site.attempt
        download = downloads.request(self.plan)
        ready = self._on_helper(protocol.DOWNLOAD, download, [after], rerun_on=attempt)
        if not self.plan.is_agent:  # this installer needs no package, so it need not wait for them
            ready = self._on_helper(protocol.GENERATE, request, [ready], rerun_on=attempt)
        served = [helper.configured for helper in self.helpers]
        return self._on_helper(protocol.PREPARE, request, [ready, *served], rerun_on=attempt)

    def _upload_isos(self, prepared: Step) -> Step:
        steps, link = self.site.steps, self.helpers[0].link
        # The ISOs are named after the lab, so a stack that does not own it must never remove them.
        owned = self.site.whole_ownership.once_granted(self.site.whole_ownership.id)
        cleanup = steps.on_destroy(self._prefix, "remove-isos", owned, parent=self)
        return steps.on_workstation(
            self._prefix,
            "upload-isos",
            prepared.result,
            parent=self,
            after=[prepared, cleanup],
            link=link,
        )

    def _insert_isos(self, uploaded: Step, instances: dict[str, pulumi.Output[str]]) -> Step:
        return self.site.steps.on_workstation(
            self._prefix,
            "insert-isos",
            pulumi.Output.all(**instances).apply(lambda vms: requests.reissue(self.plan, vms)),
            parent=self,
            link=self.helpers[0].link,
            rerun_on=uploaded.result,
        )

    def _prepare_cards(self) -> list[Step]:
        if not (cards := nodes.cards(self.plan)):
            return []
        request, after = _merged(self._node_login, nodes=cards), [self.helpers[0].configured]
        return [self.site.steps.on_nodes(self._prefix, "prepare-cards", request, self, after)]

    def _make_nodes(
        self, prepared: HelperStep[Prepared], media: Step | None, cards: list[Step]
    ) -> dict[str, OkdNode]:
        token = pulumi.Output.unsecret(prepared.answer.apply(lambda a: a["token"] if a else ""))
        return {
            machine.name: OkdNode(
                f"{self._prefix}-node-{machine.name}",
                self.site,
                machine,
                token=token,
                # The ISO that installed a node is gone by the time that it gets another VM.
                iso=media.public(machine.name)
                if media and self.site.past.is_unfinished(machine)
                else None,
                after=[media or prepared, *(cards if machine.nics else ())],
                opts=pulumi.ResourceOptions(parent=self),
            )
            for machine in self.plan.nodes
        }

    def _guard_member(self, name: str, node: OkdNode) -> Step:
        """Drains a worker whose VM is about to go, and keeps a control-plane node from going."""
        access, link = self.site.access, self.helpers[0].link

        def request(known: list[str]) -> dict[str, Any]:
            retire = requests.retire(self.plan, node.machine, known[1])
            return {**access.packed_login(known[0]), **node.locator, "retire": retire}

        return self.site.steps.before_deleting(
            f"{self._prefix}-node-{name}-drain",
            "retire-node",
            pulumi.Output.all(link.host_key, node.instance).apply(request),
            node.instance,
            node,
            deleted_with=self.site.lifetime,
        )

    def _seat_members(
        self, vms: dict[str, pulumi.Output[str]], prepared: Step
    ) -> tuple[list[Step], list[Step]]:
        """The step that makes room for blank VMs, and the one that awaits their etcd members."""
        members = self.plan.control_plane + self.plan.workers
        if len(members) == 1:
            return [], []
        login, steps, whole = self._node_login, self.site.steps, requests.lab(self.plan)
        lab: protocol.Lab = {**whole, "nodes": protocol.planned(whole)}  # the flag changes no input
        uuids = pulumi.Output.all(**{node.name: vms[node.name] for node in members})
        census = uuids.apply(lambda known: protocol.Census(lab=lab, vms=known))
        request = _merged(login, census=census, attempt=self.site.attempt)
        opened = steps.on_nodes(self._prefix, "open-seats", request, self, [prepared])
        if len(self.plan.control_plane) == 1:
            return [opened], []
        core, timeout = requests.core(self.plan), self.plan.settings.cluster.install_timeout
        request = _merged(login, opened=opened.result, lab=core, timeout=timeout)
        return [opened], [steps.on_nodes(self._prefix, "await-quorum", request, self)]

    def _install(self, after: list[Step], vacated: Step) -> HelperStep[Identity]:
        guards = [
            self._guard_member(name, node).resource.id
            for name, node in self.nodes.items()
            if node.machine.role != "bootstrap"
        ]
        instances = pulumi.Output.all(**{name: node.instance for name, node in self.nodes.items()})
        tokens = pulumi.Output.all(*(node.token for node in self.nodes.values()))
        return self._on_helper(
            protocol.INSTALL,
            pulumi.Output.all(instances, tokens).apply(lambda v: requests.install(self.plan, *v)),
            [*(node.vm for node in self.nodes.values() if node.vm), *after],
            # Taking back a worker, or calling off its removal, changes no other input of this step.
            rerun_on=pulumi.Output.all(vacated.result, self.site.attempt, *guards),
            protect=self.plan.settings.protect,
        )

    def _finish(self, installed: Step, seated: list[Step], media: Step | None) -> list[Step]:
        steps, name = self.site.steps, self._prefix
        done, attempt = list(seated), self.site.attempt
        if cards := nodes.cards(self.plan):
            vms = [self.nodes[node].instance for node in cards]
            wiring = _merged(self._node_login, nodes=cards, vms=vms)
            done.append(steps.on_nodes(name, "raise-cards", wiring, self, [installed]))
        done.append(self._rotate_key([installed, *seated]))
        finish = self._finish_request()
        done.append(
            self._on_helper(protocol.FINISH, finish, [installed, *seated], rerun_on=attempt)
        )
        emptied = []
        if media:
            emptied.append(
                steps.on_workstation(
                    name, "remove-isos", parent=self, after=[installed], rerun_on=media.result
                )
            )
        # A snapshot holds every attached disk, so it comes before the driver that attaches any.
        has_driver = any(each.proxmox for each in self.plan.settings.storage.values())
        if has_driver:
            done += self._take_snapshot([installed, *done, *emptied])
        done += self._add_extras([installed, *done])
        done += self._await_registry([installed, *done], attempt)
        if not has_driver:
            done += self._take_snapshot([installed, *done, *emptied])
        return done + emptied

    def _take_snapshot(self, after: list[Step]) -> list[Step]:
        if not self.plan.settings.finish.snapshot:
            return []
        step = self.site.steps.on_workstation(
            self._prefix, "snapshot", parent=self, after=after, sees_last_result=True
        )
        return [step]

    def _await_registry(self, after: list[Step], attempt: pulumi.Input[str]) -> list[Step]:
        """After the add-ons, since one of them may bring the claim's storage class."""
        if self.plan.settings.finish.registry != "claim":
            return []
        if self._deployed and "await-registry" not in self._deployed.requests:
            return []  # a claim that was never bound must block no recovery
        request = finishing.registry_wait(self.plan)
        return [self._on_helper(protocol.AWAIT_REGISTRY, request, after, rerun_on=attempt)]

    def _rotate_key(self, after: list[Step]) -> Step:
        site = self.site
        logins = [
            helper.link.host_key.apply(partial(site.access.packed_login, helper=helper.machine))
            for helper in self.helpers
        ]
        how = _merged(
            self._node_login,
            helpers=logins,
            lab=requests.lab(self.plan),
            attempt=site.attempt,
            timeout=self.plan.settings.cluster.drain_timeout,
        )

        def request(known: list[Any]) -> dict[str, Any]:
            """Only a stack that has had another key gives this step a reason to run again."""
            keys = {"current": known[0]["current"], "former": known[0]["former"]}
            return keys | known[1] if keys["former"] else keys

        given = pulumi.Output.all(self._keys, how).apply(request)
        return site.steps.on_nodes(
            self._prefix, "rotate-key", given, self, after, sees_last_result=True
        )

    def _finish_request(self) -> pulumi.Output[protocol.Finish]:
        """Also with nothing to finish: a restore can bring back what a setting once made."""
        saved = self._deployed.requests.get("finish") if self._deployed else None
        return self.site.keys.apply(
            lambda keys: (
                saved or finishing.request(self.plan, self.site.secrets, bytes.fromhex(keys.seed))
            )
        )

    def _add_extras(self, after: list[Step]) -> list[Step]:
        """Also with none: a restore, or an update that replaced the helper, may have left some."""
        site, saved = self.site, self._deployed.requests.get("extras") if self._deployed else None
        if self._deployed and not saved:
            return []

        def request_for(known: list[Any]) -> protocol.Extras:
            plan = replace(self.plan, proxmox_authorities=known[1])
            return saved or extras.request(plan, site.secrets, known[0].private_ca_seed)

        request = pulumi.Output.all(site.keys, site.proxmox_authorities).apply(request_for)
        if protocol.has_extras(saved) if saved else self.plan.has_extras:
            removing = site.steps.before_deleting(
                f"{self._prefix}-remove-extras",
                "remove-extras",
                _merged(self._helper_login, removal=extras.removal(self.plan)),
                pulumi.Output.from_input(""),
                self,
                deleted_with=site.lifetime,
            )
            after = [*after, removing]
        return [self._on_helper(protocol.EXTRAS, request, after, rerun_on=site.attempt)]

    def _on_helper(
        self,
        verb: Verb[Request, Result],
        request: Request | pulumi.Output[Request],
        after: Sequence[Step | pulumi.Resource],
        **options: Any,
    ) -> HelperStep[Result]:
        return self.site.steps.on_helper(
            self.helpers[0].link, verb, request, parent=self, after=after, **options
        )

    def _credential(self, identity: pulumi.Output[Any], key: str) -> pulumi.Output[str]:
        earlier = str(dict(self._record.identity)[key]) if self._record else None
        return memory.secret_or_else(identity.apply(lambda known: known.get(key)), earlier)

    def _remember(self, identity: pulumi.Output[Any], after: Sequence[Step]) -> None:
        main = self.helpers[0]
        fitted = [step for step in (self._disks, *(h.disks for h in self.helpers)) if step]
        request = protocol.Conclude(lab=requests.lab(self.plan), stamp=memory.stamp(self.site))
        # A destroy begins with the last step, so this is where it must be refused.
        # From 3.149 on, Pulumi still deletes all that this step does not depend on.
        protect = self.plan.settings.protect or bool(main.vm and self.site.has_volumes)
        concluded = self._on_helper(
            protocol.CONCLUDE,
            request,
            [*after, *fitted, *self.site.steps.pre_delete_hooks],
            rerun_on=self.site.attempt,
            protect=protect,
        )
        memory.remember(
            self._prefix,
            self.site,
            self._record,
            identity=identity,
            helper=main.link.instance,
            concluded=concluded.answer,
            fitted=fitted,
            is_by_verb=self._deployed is not None,
        )


def _merged(known: pulumi.Output[dict[str, Any]], **more: Any) -> pulumi.Output[dict[str, Any]]:
    return pulumi.Output.all(known, pulumi.Output.all(**more)).apply(lambda both: both[0] | both[1])


def _next_step(plan: Plan) -> str:
    lines = []
    if plan.bootstrap:
        lines.append(f"Retire the bootstrap node: {set_command('bootstrap')} false && pulumi up")
    if plan.hardware.is_nat:
        lines.append(records.from_behind_nat(plan))
    elif plan.settings.dns.mode == "helper":
        lines.append(
            f"Forward the zone on your DNS server (for dnsmasq: {records.forwarding_rule(plan)}), "
            "or add hostsFile to /etc/hosts"
        )
    return ("\n" if plan.hardware.is_nat else ". ").join(
        [*lines, f"Run okd-infra kubeconfig, or open {plan.console_url}"]
    )
