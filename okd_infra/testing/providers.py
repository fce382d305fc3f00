"""Mocks of the Proxmox provider and of our commands, for a lab in which every step succeeds."""

import json
from collections.abc import Collection, Mapping
from dataclasses import asdict
from typing import Any

import pulumi

from okd_infra.engine.internals import READ_OUTPUTS, is_secret, revealed
from okd_infra.hypervisors.proxmox.state_repair import VM
from okd_infra.reconcile.converge import RESIZE
from okd_infra.state.facts import digest
from okd_infra.state.key_material import KeyMaterial
from okd_infra.testing.update import Update

OWNER = "0a1b2c3d"  # how every resource's id ends, and so the owner id on the VMs
IDENTITY = {
    "token": "install-token",
    "kubeconfig": (
        "{clusters: [{name: okd, cluster: {}}],"
        " users: [{name: admin, user: {token: the-admin-kubeconfig}}],"
        " contexts: [{name: admin, context: {cluster: okd, user: admin}}], current-context: admin}"
    ),
    "kubeadmin_password": "the-kubeadmin-password",
}


class Providers(pulumi.runtime.Mocks):
    def __init__(
        self,
        update: Update,
        earlier: Update,
        replace: Collection[str],
        others: pulumi.runtime.Mocks | None,
    ) -> None:
        self._state, self._earlier = update.provider_state, earlier.provider_state
        self._outputs, self._replace, self._others = earlier.sent_outputs, replace, others

    def call(self, args: pulumi.runtime.MockCallArgs) -> Any:
        if args.token == READ_OUTPUTS:
            secret = [key for key, value in self._outputs.items() if is_secret(value)]
            return {"outputs": self._outputs, "secretOutputNames": secret}
        return self._others.call(args) if self._others else {}

    def new_resource(self, args: pulumi.runtime.MockResourceArgs) -> tuple[str | None, Any]:
        outputs, inputs, name = dict(args.inputs), revealed(args.inputs), args.name
        if args.typ == VM:
            generation = self._earlier.get(name, 1)  # how many times the VM has been created
            self._state[name] = generation + 1 if name in self._replace else generation
            outputs["smbios"] = {**outputs["smbios"], "uuid": f"{name}-uuid-{self._state[name]}"}
        elif inputs.get("logging") == "stderr" and args.typ.startswith("command:"):
            # In a preview, the request may be unknown.
            if inputs.get("create") and isinstance(inputs.get("stdin"), str):
                request, last = json.loads(inputs["stdin"]), self._earlier.get(name, {})
                self._state[name] = _result(inputs["create"], request, last)
            outputs["stdout"] = pulumi.Output.secret(json.dumps(self._state.get(name, {})))
        elif self._others and "proxmoxve" not in args.typ:
            return self._others.new_resource(args)
        return name + OWNER, outputs


def _result(step: str, request: Mapping[str, Any], last: Mapping[str, Any]) -> dict[str, Any]:
    match step:
        case "check-hosts":
            keys = asdict(KeyMaterial.generate(request["access"]["private_key"]))
            return {"update_id": digest(request), "keys": last.get("keys", keys)}
        case "contact":
            return {"host_key": f"ssh-ed25519 key-of-{request['argument']}"}
        case "check-helper":
            every_key = [request["access"]["private_key"], *last.get("keys", [])]
            return {"keys": list(dict.fromkeys(every_key)), "journal": _resized(request)}
        case "make-vm":
            spec = request["birth"]
            return {"vm_id": spec["vm_id"], "uuid": spec["nonce"], "token": spec["token"]}
        case "prepare":
            on_iso = request["phase"]["boot_files"]["iso_arguments"]
            isos = {"volumes": dict.fromkeys(on_iso, "local:iso/agent.iso")} if on_iso else None
            return {"token": IDENTITY["token"], "isos": isos}
        case "converge":
            session = request["session"]
            wanted = session["access"]["settings"]["cluster"]["version"]
            # Only `okd-infra upgrade` changes the release that a cluster runs.
            about = last["summary"]["about"] if last else {"cluster_id": "mock", "version": wanted}
            return {
                "update_id": session["update_id"],
                "journal": _resized(request["phase"]),
                "nodes": {"is_compared": True, "waiting": [], "warnings": [], "revoked_keys": []},
                "summary": {"identity": IDENTITY, "about": about, "finished": {}},
            }
    return {}


def _resized(request: Mapping[str, Any]) -> dict[str, Any]:
    return {RESIZE: {"result": {"vms": request["resize"]["vms"]}}} if request["resize"] else {}
