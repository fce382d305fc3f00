"""The record of an installed cluster. It says what was done, never what was only planned.

The record is a secret stack output. Later releases must be able to read it.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, TypedDict

from okd_infra.config.models import Secrets
from okd_infra.errors import UserError
from okd_infra.onhelper.protocol import SERVERS, ClusterCredentials, ClusterInfo, NodeOutcome
from okd_infra.plan import History, Machine, Plan
from okd_infra.state import digests, facts, migrate, node_record
from okd_infra.state.key_material import KeyMaterial
from okd_infra.state.resolve import StoredPlan, resolve

FORMAT = 3
OUTPUT_PREFIX = "okdInfra:"
# Set by okd-infra adopt for its one update: the lab's tag, and a record made from what it found.
ADOPTION = "OKD_INFRA_ADOPT"


class RecordedMachine(TypedDict):
    ip: str
    mac: str
    vmId: int  # 0 for an existing node
    host: str
    disks: list[int]  # in GiB
    storages: list[str]


@dataclass(frozen=True)
class Record:
    identity: ClusterCredentials = field(repr=False)
    attempt: str  # of the update that finished the install
    # The settings of the last update that finished. None in format 1, which has only the rest.
    settings: dict[str, Any] | None = field(repr=False)
    history: History
    machines: dict[str, RecordedMachine]
    version: str | None  # the running version, as the cluster last reported it
    finished: dict[str, str]  # each `finish` step with its digest, as the helper stores them
    keys: KeyMaterial | None  # None in an earlier format, until `with_keys` has derived it

    helper: str  # the helper of the last update: its VM's UUID, and its host key
    # The `finished` that this helper was given when it was new. None if it ran the install.
    inherited: dict[str, str] | None
    nfs_helper: str | None  # the `helper_seed` of the helper whose disk holds the NFS volumes

    # What an edit is compared with.
    frozen: dict[str, str]
    install_only: dict[str, str]
    switch: str
    resolver: str  # the nodes' first DNS server
    resolver_key: str
    names_images: bool  # helper images have the owner's id in their names; not if from format 1
    cluster_id: str | None = None
    # Format 2 kept the sshPrivateKey of the install. It stays until an update has replaced it.
    node_key: str | None = field(default=None, repr=False)
    # These detect an edit of a secret or of an add-on's files. None in an earlier format.
    secret_digests: dict[str, str] | None = field(default=None, repr=False)
    addon_digests: dict[str, digests.AddonDigests] | None = field(default=None, repr=False)
    # None until an update has compared the cluster with the settings that its nodes should have.
    nodes: node_record.NodeRecord | None = field(default=None, repr=False)
    # Whether nodes may have been installed with other DNS or time servers than they need now.
    have_servers_changed: bool = False
    update_id: str = ""  # of the last update that finished
    # An earlier release has run finish.snapshot, which is therefore not in the helper's journal.
    had_snapshot_step: bool = False
    format: int = FORMAT

    @property
    def has_protected_conclude(self) -> bool:
        """Whether the last update was 0.2.0's, and left `protect` on its last command."""
        is_protected = (self.settings or {}).get("protect") or self.nfs_helper
        return bool(self.node_key and is_protected)

    @classmethod
    def parse(cls, text: str) -> "Record":
        saved = json.loads(text)
        if saved["format"] > FORMAT:
            raise UserError("a newer okd-infra has updated this stack\n  upgrade yours")
        return cls(**_with_parsed_fields(migrate.upgraded_record(saved)))

    def with_keys(self, private_keys: Sequence[str]) -> "Record":
        """Adds the key material that old formats lack, if the last update's key is given."""
        if self.keys:
            return self
        zone = f"{self.frozen['cluster.name']}.{self.frozen['cluster.baseDomain']}"
        keys = migrate.keys_of_record(private_keys, self.node_key, self.has_key, zone)
        return replace(self, keys=keys)

    def applied_plan(self) -> Plan | None:
        """The plan of the last update that finished. None if the record has no settings."""
        return resolve(StoredPlan(self.settings, self.history)) if self.settings else None

    def has_other_servers(self, plan: Plan) -> bool:
        """Whether the plan has other DNS or time servers for the nodes than the last update had."""
        if before := self.applied_plan():
            return (before.resolvers, before.time_servers) != (plan.resolvers, plan.time_servers)
        if plan.helpers[1:]:
            return all(made["ip"] != str(plan.helpers[1].ip) for made in self.machines.values())
        return f"{plan.helpers[0].name}-2" in self.machines

    def have_servers_changed_with(self, plan: Plan) -> bool:
        """The value of `have_servers_changed` once this plan is applied."""
        is_behind = self.resolver != str(plan.resolvers[0])  # an earlier release left an edit out
        return self.have_servers_changed or is_behind or self.has_other_servers(plan)

    def has_key(self, public_key: str) -> bool:
        """Whether the last update ran with this key."""
        return self.install_only["sshPrivateKey"] == facts.digest(public_key)

    def text(self) -> str:
        return json.dumps(asdict(self), sort_keys=True)

    @classmethod
    def after_update(
        cls,
        plan: Plan,
        public_key: str,
        earlier: "Record | None",
        *,
        keys: KeyMaterial,
        identity: ClusterCredentials,
        helper: str,
        attempt: str,
        about: ClusterInfo | None = None,
        finished: Mapping[str, str] = {},
        names_images: bool = True,
        secrets: Secrets | None = None,
        named: list[str] | None = None,
        outcome: NodeOutcome | None = None,
    ) -> "Record":
        """The record after an update that has applied the whole plan, with these `secrets`."""
        applied = StoredPlan.of(plan)
        seed = facts.helper_seed(plan, plan.helpers[0], keys.serial_key)
        nodes = earlier.nodes if earlier else None
        resolver, resolver_key = str(plan.resolvers[0]), facts.resolver_key(plan)
        has_servers = False
        if outcome and outcome["is_compared"]:
            nodes = node_record.after_update(plan, keys.seed, named, outcome)
            has_servers = all(each["setting"] != SERVERS for each in outcome["waiting"])
        if earlier and not has_servers:
            resolver, resolver_key = earlier.resolver, earlier.resolver_key
        return cls(
            identity=identity,
            attempt=attempt,
            settings=applied.settings,
            history=replace(applied.history, is_installed=True),
            machines={machine.name: _recorded_machine(machine) for machine in plan.machines},
            version=about["version"] if about else earlier.version if earlier else None,
            cluster_id=about["cluster_id"] if about else earlier.cluster_id if earlier else None,
            finished=dict(finished),
            keys=keys.including(public_key),
            helper=helper,
            inherited=earlier.to_inherit(helper) if earlier else None,
            nfs_helper=seed if plan.settings.finish.nfs else None,
            frozen=facts.frozen_settings(plan),
            install_only=facts.install_only(plan, public_key),
            switch=plan.hardware.switch,
            resolver=resolver,
            resolver_key=resolver_key,
            names_images=earlier.names_images if earlier else names_images,
            secret_digests=digests.of_secrets(secrets, keys.seed) if secrets else None,
            addon_digests=digests.of_addons(plan, keys.seed),
            nodes=nodes,
            have_servers_changed=bool(earlier and earlier.have_servers_changed_with(plan)),
            had_snapshot_step=bool(earlier and earlier.had_snapshot_step),
        )

    def with_folders_of(self, earlier: "Record") -> "Record":
        """Keeps the earlier digests, since a command's update applies no folder or secret."""
        kept = {
            key: value for key, value in earlier.install_only.items() if key == "cluster.manifests"
        }
        return replace(
            self,
            install_only=self.install_only | kept,
            secret_digests=earlier.secret_digests,
            addon_digests=earlier.addon_digests,
            nodes=node_record.after_command(earlier.nodes, self.nodes),
        )

    def with_disks(self, sizes: Mapping[str, list[int]], helper: str) -> "Record":
        """Records only the disks that have grown, after an update that --target has limited."""
        machines = {
            name: made | {"disks": sizes.get(name, made["disks"])}
            for name, made in self.machines.items()
        }
        helper_disk = sizes.get(helper, [self.history.helper_disk_gib])[0]
        history = replace(self.history, helper_disk_gib=helper_disk)
        return replace(self, machines=machines, history=history)

    def on_host(self, name: str, host: str | None) -> "Record":
        """Records that a machine is rebuilt on this host."""
        if not host or name not in self.machines:
            return self
        vm_id = str(self.machines[name]["vmId"])
        moved = {key: value for key, value in self.history.moved.items() if key != vm_id}
        history = replace(self.history, hosts={**self.history.hosts, name: host}, moved=moved)
        machines = self.machines | {name: self.machines[name] | {"host": host}}
        return replace(self, history=history, machines=machines)

    def with_install(self, name: str, install: str) -> "Record":
        """Records that an existing node is to be installed once more."""
        installs = {**self.history.installs, name: install}
        return replace(self, history=replace(self.history, installs=installs))

    def to_inherit(self, helper: str) -> dict[str, str] | None:
        """The finished steps to give this helper. They do not change, so a rerun is a no-op."""
        return self.inherited if helper == self.helper else self.finished

    @property
    def host_key(self) -> str:
        return self.helper.partition(" ")[2]

    def is_of(self, plan: Plan) -> bool:
        """Whether this is the record of the plan's lab, whichever component has kept it."""
        now = facts.frozen_settings(plan)
        keys = "cluster.name", "cluster.baseDomain", "network.cidr"
        return all(self.frozen[key] == now[key] for key in keys)


@dataclass(frozen=True)
class ReinstallState:
    """Stored instead of the record during a reinstall, so that the helpers stay unchanged."""

    history: History
    names_images: bool
    nfs_helper: str | None
    stage: Literal["clearing", "installing", "failed"] = "clearing"
    keys: KeyMaterial | None = None  # None if no install has finished
    format: int = FORMAT

    @classmethod
    def of(cls, plan: Plan, record: Record | None) -> "ReinstallState":
        hosts = {helper.name: helper.host for helper in plan.helpers}
        return cls(
            History(
                hosts=hosts,
                helper_disk_gib=plan.helpers[0].disk_gib,
                moved={str(each.vm_id): each.moved_to for each in plan.helpers if each.moved_to},
                origins=facts.origins(plan),
            ),
            names_images=record.names_images if record else True,
            nfs_helper=record.nfs_helper if record else None,
            keys=record.keys if record else None,
        )

    @property
    def serial_key(self) -> str | None:
        return self.keys.serial_key if self.keys else None

    def text(self) -> str:
        return json.dumps(asdict(self), sort_keys=True)


def parse_stored(text: str) -> Record | ReinstallState:
    saved = json.loads(text)
    if "stage" in saved and saved["format"] <= FORMAT:
        return ReinstallState(**_with_parsed_fields(saved))
    return Record.parse(text)


def _with_parsed_fields(saved: dict[str, Any]) -> dict[str, Any]:
    keys = KeyMaterial(**saved["keys"]) if saved.get("keys") else None
    return saved | {"history": History(**saved["history"]), "keys": keys, "format": FORMAT}


def _recorded_machine(machine: Machine) -> RecordedMachine:
    return RecordedMachine(
        ip=str(machine.ip),
        mac=machine.mac,
        vmId=machine.vm_id,
        host=machine.host,
        disks=[disk.size_gib for disk in machine.disks],
        storages=[disk.storage for disk in machine.disks],
    )
