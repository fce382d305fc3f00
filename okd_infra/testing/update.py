"""What a program has declared in one run under mocks."""

import json
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from okd_infra.engine.internals import revealed
from okd_infra.hypervisors.proxmox.state_repair import VM

_STACK = "pulumi:pulumi:Stack"


class Vm(NamedTuple):
    name: str  # on the hypervisor
    mac: str
    cores: int
    memory_mib: int
    disks_gib: list[int]


@dataclass
class Resource:
    type: str
    name: str
    urn: str
    sent: dict[str, Any]  # the inputs, with secrets wrapped as Pulumi sends them
    options: Any  # Pulumi's RegisterResourceRequest
    outputs: dict[str, Any] = field(default_factory=dict)  # of a component

    @property
    def inputs(self) -> dict[str, Any]:
        return dict(revealed(self.sent))

    @property
    def request(self) -> dict[str, Any]:
        """What one of our commands gets on its standard input."""
        return dict(json.loads(self.inputs["stdin"]))


@dataclass
class Update:
    resources: dict[str, Resource] = field(default_factory=dict)  # by name
    sent_outputs: dict[str, Any] = field(default_factory=dict)  # with secrets still wrapped
    messages: list[str] = field(default_factory=list)  # the list of changes is one of them
    warnings: list[str] = field(default_factory=list)
    error: Exception | None = None
    # What the mocked providers keep for the next update, by the resource's name.
    provider_state: dict[str, Any] = field(default_factory=dict, repr=False)

    @property
    def outputs(self) -> dict[str, Any]:
        return dict(revealed(self.sent_outputs))

    @property
    def vms(self) -> dict[str, Vm]:
        """The VMs, by their names on the hypervisor, such as okd-control-plane-1."""
        found = (_vm(resource) for resource in self.resources.values())
        return {vm.name: vm for vm in found if vm}

    def files(self, helper: str = "cluster-helper") -> dict[str, str]:
        """The files that the HelperNode with that name is given, by their paths."""
        services = self.resources[f"{helper}-configure"].request["files"]["services"]
        return {file["path"]: file["content"] for service in services for file in service["files"]}

    def add_resource(self, urn: str, inputs: dict[str, Any], options: Any) -> None:
        if options.type != _STACK:
            self.resources[options.name] = Resource(
                options.type, options.name, urn, inputs, options
            )

    def add_outputs(self, urn: str, outputs: dict[str, Any]) -> None:
        if f"::{_STACK}::" in urn:
            self.sent_outputs |= outputs
        elif resource := self.resources.get(urn.split("::", 3)[3]):
            resource.outputs = outputs


def _vm(resource: Resource) -> Vm | None:
    inputs = resource.inputs
    if resource.type == VM:
        return Vm(
            inputs["name"],
            inputs["networkDevices"][0]["macAddress"].lower(),
            int(inputs["cpu"]["cores"]),
            int(inputs["memory"]["dedicated"]),
            [int(disk["size"]) for disk in inputs["disks"]],
        )
    if inputs.get("create") == "make-vm":  # on libvirt
        spec = resource.request["birth"]  # see libvirt.xml.CreateSpec
        hardware = spec["shape"]
        return Vm(
            spec["name"],
            hardware["cards"][0]["mac"],
            hardware["cores"],
            hardware["memory_mib"],
            [disk["size_gib"] for disk in hardware["disks"]],
        )
    return None
