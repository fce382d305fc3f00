"""Reads one Cluster's record, VMs and saved requests from Pulumi's exported state."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from okd_infra.config.stackfile import Document
from okd_infra.engine.state_file import Resource, is_vm, name_of, request_of, revealed
from okd_infra.errors import UserError, quoted
from okd_infra.hypervisors import vm_identity
from okd_infra.hypervisors.owner_tags import ID_LENGTH
from okd_infra.state import migrate
from okd_infra.state.record import OUTPUT_PREFIX, Record, ReinstallState, parse_stored
from okd_infra.state.resolve import StoredPlan

_CLUSTER, _HELPER, _NODE = (f"okd-infra:index:{t}" for t in ("Cluster", "HelperNode", "OkdNode"))


class StoredVm(NamedTuple):
    component: str  # its URN
    is_node: bool
    address: str
    vm_id: int
    uuid: str


@dataclass(frozen=True)
class ClusterState:
    host_keys: dict[str, str]  # by address
    urn: str = ""
    owner_id: str = ""  # as in the VMs' owner tags
    component_owner_ids: Sequence[str] = ()  # without a Cluster, each component has its own id
    record: Record | None = None
    reinstall_state: ReinstallState | None = None
    latest_plan: StoredPlan | None = None  # of the latest update, which may be unfinished
    secrets: dict[str, str] = field(default_factory=dict)  # that the latest update was given
    private_keys: Sequence[str] = field(default=(), repr=False)  # for SSH, the latest first
    requests: dict[str, Any] = field(default_factory=dict, repr=False)  # as last applied, by step
    from_program: Sequence[str] = ()  # the sections that Cluster(name, settings) gives
    vms: dict[str, StoredVm] = field(default_factory=dict)  # by address

    @classmethod
    def find(cls, exported_state: Mapping[str, Any], name: str | None) -> "ClusterState":
        """Finds a Cluster by its resource name or its cluster.name. None finds the only one."""
        resources = exported_state.get("resources") or []
        outputs = resources[0].get("outputs", {}) if resources else {}
        found = {
            name_of(cluster): cls._parse(
                cluster,
                _descendants(cluster, resources),
                outputs.get(OUTPUT_PREFIX + name_of(cluster)),
            )
            for cluster in resources
            if cluster["type"] == _CLUSTER
        }
        if not found:  # an empty stack, or components that are used without a Cluster
            anchors = [r for r in resources if name_of(r).endswith("-identity") and "id" in r]
            owner_ids = [anchor["id"][-ID_LENGTH:] for anchor in anchors]
            return cls(_host_keys(resources), component_owner_ids=owner_ids)
        if name in found:
            return found[name]
        matching = [state for state in found.values() if name in (None, state._name_in_settings)]
        if len(matching) != 1:
            fault = "several Clusters" if matching else f"no Cluster named {quoted(name)}"
            raise UserError(
                f"this stack has {fault}\n  use --cluster with one of: {', '.join(sorted(found))}"
            )
        return matching[0]

    @classmethod
    def _parse(cls, cluster: Resource, children: list[Resource], output: Any) -> "ClusterState":
        steps = {name_of(child).removeprefix(f"{name_of(cluster)}-"): child for child in children}
        requests = _requests(steps)
        access = requests["begun"]["access"] if "begun" in requests else None
        stored = parse_stored(text) if (text := output and revealed(output)) else None
        keys = [*_authorized_keys(steps), *([access["private_key"]] if access else [])]
        return cls(
            private_keys=keys,
            requests=requests,
            urn=cluster["urn"],
            owner_id=steps.get("check-hosts", {}).get("id", "")[-ID_LENGTH:],
            record=stored.with_keys(keys) if isinstance(stored, Record) else None,
            reinstall_state=stored if isinstance(stored, ReinstallState) else None,
            latest_plan=StoredPlan.parse(access) if access else None,
            secrets=(
                {"proxmoxToken": access["proxmox_token"], "sshPrivateKey": access["private_key"]}
                if access
                else {}
            ),
            from_program=cluster.get("outputs", {}).get("fromProgram", []),
            host_keys=_host_keys(children),
            vms={vm.address: vm for vm in _vms(children)},
        )

    @property
    def component(self) -> str:
        """The Cluster's resource name. It is empty if the stack has no Cluster."""
        return self.urn.split("::", 3)[-1]

    @property
    def _name_in_settings(self) -> str | None:
        return str(self.latest_plan.settings["cluster"]["name"]) if self.latest_plan else None

    def with_program_settings(self, document: Document) -> Document:
        """Replaces the sections that the program sets with the values that it last gave."""
        if not (self.latest_plan and self.from_program):
            return document
        given = self.latest_plan.settings | self.secrets
        values = {key: v for key, v in document.values.items() if key not in self.from_program}
        values |= {key: given[key] for key in self.from_program if key in given}
        return document.resolved(values, self.from_program)


def _descendants(ancestor: Resource, resources: list[Resource]) -> list[Resource]:
    urns = {ancestor["urn"]}
    for resource in resources:  # a parent comes before its children
        if resource.get("parent") in urns:
            urns.add(resource["urn"])
    return [resource for resource in resources if resource.get("parent") in urns]


def _authorized_keys(steps: Mapping[str, Resource]) -> list[str]:
    result = steps.get("helper-check", {}).get("outputs", {}).get("stdout")
    return list(json.loads(revealed(result))["keys"]) if result else []


def _requests(steps: Mapping[str, Resource]) -> dict[str, Any]:
    """Returns the last applied requests that hold secrets or folders, which no record keeps.

    "extras" is for the add-ons. "begun" has the plan of the latest update, which may be unfinished.
    """

    def saved_request(name: str) -> dict[str, Any] | None:
        return request_of(steps[name]) if name in steps else None

    # By its alias, "converge" can still have the inputs of an earlier release's step.
    if (step := steps.get("converge")) and step["inputs"]["create"] == "converge":
        phase = request_of(step)["phase"]
        requests = {
            "finish": phase["finish"],
            "extras": phase["addons"],
            "await-registry": phase["registry"],
            "node-settings": phase.get("node_settings"),
            "alerts": phase.get("alerts"),
        }
    else:
        requests = migrate.applied_requests(saved_request)
    if prepare := saved_request("prepare"):
        requests["installer"] = prepare["phase"]["boot_files"]["inputs"]
    if check_hosts := saved_request("check-hosts"):
        request = migrate.latest_plan_request(check_hosts, saved_request)
        requests["begun"] = request.get("begun") or {"access": request["access"]}
    return requests


def _vms(children: list[Resource]) -> list[StoredVm]:
    machines = {r["urn"]: r for r in children if r["type"] in (_HELPER, _NODE) and r.get("outputs")}
    return [
        StoredVm(
            machine["urn"],
            machine["type"] == _NODE,
            machine["outputs"]["address"],
            *vm_identity(vm),
        )
        for vm in children
        if is_vm(vm) and (machine := machines.get(vm["parent"]))
    ]


def _host_keys(resources: list[Resource]) -> dict[str, str]:
    helpers = [r["outputs"] for r in resources if r["type"] == _HELPER and r.get("outputs")]
    return {helper["address"]: helper["hostKey"] for helper in helpers}
