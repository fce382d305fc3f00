"""Declares the three phases of a Cluster, and fills their requests with Pulumi's Outputs."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any

import pulumi

from okd_infra.components.helper_node import HelperNode
from okd_infra.components.okd_node import OkdNode
from okd_infra.components.site import Site
from okd_infra.config.keys import public_half
from okd_infra.engine.steps import After, Step, combined
from okd_infra.onhelper import authorized_keys, protocol
from okd_infra.reconcile import converge, prepare
from okd_infra.render import (
    addon_requests,
    alerts,
    facts,
    finishing,
    installer,
    node_settings,
    nodes,
    requests,
)
from okd_infra.render.credentials import Credentials
from okd_infra.state import node_edits
from okd_infra.state.deployed import Deployed
from okd_infra.state.facts import frozen_facts
from okd_infra.state.key_material import KeyMaterial


class Phases:
    def __init__(
        self,
        name: str,
        cluster: pulumi.Resource,
        site: Site,
        helpers: Sequence[HelperNode],
        deployed: Deployed | None,
    ) -> None:
        """`deployed` is set if a command such as `replace` runs the update and applies no edit."""
        self._name, self._cluster, self._site, self._helpers = name, cluster, site, helpers
        self._plan, self._record, self._deployed = site.plan, site.previous.record, deployed
        self._absent = list(deployed.absent) if deployed else []

    def add_configure(self) -> None:
        helper, record = self._helpers[0], self._record

        def credentials(known: list[Any]) -> protocol.StoreCredentials:
            instance, keys = known
            finished = record.to_inherit(instance) if record else None
            return protocol.StoreCredentials(
                keys=keys,
                identity=record.identity if record and finished is not None else None,
                finished=finished or {},
                frozen=frozen_facts(self._plan),
                owner=self._site.owner,
            )

        # Earlier releases protected this command, so Pulumi would refuse to delete it.
        former = pulumi.Alias(name=f"{self._name}-helper-install", parent=self._cluster)
        known = pulumi.Output.all(helper.instance, self._keys)
        helper.configure(known.apply(credentials), aliases=[former])

    def add_prepare(self, after: After) -> Step:
        request = self._site.credentials.apply(self._prepare_request)
        configured = [helper.configured for helper in self._helpers]
        return self._site.steps.on_workstation(
            f"{self._name}-prepare",
            pulumi.Output.all(session=self._session, phase=request),
            create="prepare",
            after=[*configured, *after],
            parent=self._cluster,
        )

    def add_converge(self, prepared: Step, okd_nodes: Mapping[str, OkdNode]) -> Step:
        site = self._site
        uuids = {name: node.instance for name, node in okd_nodes.items()}
        known = pulumi.Output.all(
            earlier_phases_done=[phase.is_done for phase in self._before_converge(prepared)],
            vms=pulumi.Output.all(**uuids),
            tokens=[node.token for node in okd_nodes.values()],
            resize=site.cluster_ownership.resize(uuids),
            uploaded_isos=prepared.result.apply(lambda result: result.get("isos")),
            keys=self._keys,
            material=site.keys,
            proxmox_ca_pem=site.proxmox_cas,
        )
        step = site.steps.on_workstation(
            f"{self._name}-converge",
            pulumi.Output.all(
                session=self._session,
                phase=known.apply(lambda values: self._converge_request(**values)),
                # A new id means that the hook has run, for a removal that was then cancelled.
                hooks=[hook.resource.id for hook in site.steps.pre_delete_hooks],
            ),
            create="converge",
            after=[site.lifetime, prepared, *(node.vm for node in okd_nodes.values() if node.vm)],
            parent=self._cluster,
            # A destroy begins with the last step, so this is where it must be refused. It depends
            # on every hook, because Pulumi 3.149 and later would delete the others first.
            protect=site.is_protected or None,
            # The result of this command of 0.2.0 says which disks of each VM are ours.
            aliases=[pulumi.Alias(name=f"{self._name}-nodes-disks")],
        )
        site.show_warnings_of(step)
        self._unprotect_former_last_step(step)
        return step

    def _before_converge(self, prepared: Step) -> list[Step]:
        """The phases that this update must run before CONVERGE. PREPARE needs the first helper."""
        configured = [helper.configured for helper in self._present]
        return [*configured, prepared] if self._helpers[0] in self._present else configured

    @property
    def has_addons(self) -> bool:
        """Whether the cluster gets an add-on, a certificate or a login."""
        if not self._deployed:
            return self._plan.has_addons
        saved = self._deployed.requests.get("extras")  # the saved key of the add-ons' request
        return bool(saved and protocol.has_addons(saved))

    def _prepare_request(self, credentials: Credentials) -> prepare.Request:
        request = prepare.request(self._plan, credentials)
        # A command reads no folder. Without the saved manifests, the next update would differ.
        if self._deployed and (saved := self._deployed.requests.get("installer")):
            boot_files = request["boot_files"]
            boot_files["inputs"] = installer.with_manifests_of(saved, boot_files["inputs"])
        return request

    def _converge_request(
        self,
        earlier_phases_done: list[bool],
        vms: dict[str, str],
        tokens: list[str],
        resize: Any,
        uploaded_isos: Any,
        keys: protocol.Keys,
        material: KeyMaterial,
        proxmox_ca_pem: str,
    ) -> converge.Request:
        plan, secrets, finish = self._plan, self._site.secrets, self._plan.settings.finish
        registry = finishing.registry_wait(plan) if finish.registry == "claim" else None
        saved = self._saved_requests()
        if self._deployed:
            addons = saved.get("extras")
            registry = saved.get("await-registry")  # a PVC that never bound must block no recovery
        else:
            # Sent even with no add-on, because a restore can bring back removed objects.
            with_cas = replace(plan, proxmox_cas=proxmox_ca_pem)
            addons = addon_requests.request(with_cas, secrets, material.private_ca_seed)
        return converge.Request(
            has_earlier_phases_run=all(earlier_phases_done),
            resize=resize,
            isos=requests.reissue(plan, vms) if plan.settings.cluster.boot == "iso" else None,
            uploaded_isos=uploaded_isos,
            install=requests.install(plan, vms, tokens),
            nics=nodes.nics(plan),
            keys={"current": keys["current"], "former": keys["former"]},
            node_settings=self._node_settings(Credentials.of(plan, secrets, material)),
            finish=saved.get("finish")
            or finishing.request(plan, secrets, bytes.fromhex(material.seed)),
            addons=addons,
            registry=registry,
            alerts=alerts.request(plan, secrets.alerts_webhook),
            snapshot=finish.snapshot and not (self._record and self._record.had_snapshot_step),
        )

    def _saved_requests(self) -> dict[str, Any]:
        """The requests that a command's update repeats, for the machines as they are now."""
        saved = self._deployed.requests if self._deployed else {}
        whole, control_plane = facts.lab(self._plan), facts.control_plane_lab(self._plan)
        labs = {"finish": whole, "extras": control_plane, "await-registry": control_plane}
        return {key: saved[key] | {"lab": lab} for key, lab in labs.items() if saved.get(key)}

    def _node_settings(self, credentials: Credentials) -> protocol.NodeSettings | None:
        if self._deployed:
            saved = self._deployed.requests.get("node-settings")
            return node_settings.as_deployed(saved, self._plan, credentials) if saved else None
        named = node_edits.named(self._record, self._plan, self._site.secrets)
        have_changed = bool(self._record and self._record.have_servers_changed_with(self._plan))
        return node_settings.request(
            self._plan, credentials, named, have_servers_changed=have_changed
        )

    @property
    def _present(self) -> list[HelperNode]:
        """The helpers, but for one that a command found down. The first of them runs the tasks."""
        return [each for each in self._helpers if each.machine.name not in self._absent]

    @cached_property
    def _session(self) -> pulumi.Output[dict[str, Any]]:
        first, site, present = self._helpers[0], self._site, self._present
        return combined(
            {"access": site.access.packed(), "attempt": site.attempt, "absent": self._absent},
            host_keys={helper.address: helper.host_key for helper in self._helpers},
            earlier_keys=first.earlier_keys,
            helper_instance=present[0].instance,
            standby_instance=None if present[-1] is first else present[-1].instance,
            update_id=site.update_id,
        )

    @cached_property
    def _keys(self) -> pulumi.Output[protocol.Keys]:
        site = self._site
        current, listed = site.public_key, "\n".join(self._plan.settings.cluster.ssh_keys)

        def keys(known: list[Any]) -> protocol.Keys:
            saved, checked, earlier_keys = known
            material = saved.including(current)
            ever_used = {
                *material.public_keys,
                *checked.get("public_keys", []),
                *map(public_half, earlier_keys),
            }
            ever_used.discard(current)
            former = [key for key in ever_used if not authorized_keys.lists(listed, key)]
            return protocol.Keys(material=asdict(material), current=current, former=sorted(former))

        known = pulumi.Output.all(site.keys, site.preflight.result, self._helpers[0].earlier_keys)
        return known.apply(keys)

    def _unprotect_former_last_step(self, converged: Step) -> None:
        """Keeps the protected last step of 0.2.0 for one more update, without the protection.

        Pulumi would otherwise refuse to delete it.
        """
        if not (self._record and self._record.has_protected_conclude):
            return
        helper = self._helpers[0]
        self._site.steps.on_helper(
            f"{self._name}-helper-conclude",
            "true",
            pulumi.Output.from_input({}),
            self._site.steps.connection(helper.machine, helper.host_key),
            after=[converged],
            parent=self._cluster,
            protect=False,
        )
