"""Sets the nodes' SSH keys. The machine config operator writes them, with no drain or reboot."""

from __future__ import annotations

import json
from collections.abc import Collection
from typing import Any

from .. import authorized_keys, machine_configs, paths
from ..host.system import Failure
from ..protocol import Keys
from . import kube

INSTALLER_CONFIGS = {f"99-{role}-ssh": role for role in ("master", "worker")}


def authorize(api: kube.Api, *, revokes_former: bool) -> None:
    """Adds the current key after a rotation, and may revoke former ones. Other keys stay."""
    if not (keys := _stored_keys()) or not keys["former"]:
        return
    for name, role in INSTALLER_CONFIGS.items():
        existing = api.find(f"{kube.MACHINE_CONFIGS}/{name}")
        before = keys_in(existing) if existing else ""
        text = authorized_keys.with_key(before, keys["current"], keys["former"])
        if revokes_former:
            text = authorized_keys.without_keys(text, keys["former"])
        if text != before:
            write(api, name, role, existing, text.splitlines())


def refuse_other_grants(api: kube.Api) -> None:
    """Fails if a MachineConfig that is not ours still authorizes a former key."""
    former = keys["former"] if (keys := _stored_keys()) else []
    if names := other_grants(api, former):
        raise Failure(
            f"The MachineConfig {names[0]} still authorizes a former sshPrivateKey. Remove the key "
            "there, or keep it by listing it in cluster.sshKeys. Then run pulumi up."
        )


def other_grants(api: kube.Api, keys: Collection[str]) -> list[str]:
    """The names of the MachineConfigs that are not ours, and authorize one of these keys."""
    configs = {each["metadata"]["name"]: each for each in api.items(kube.MACHINE_CONFIGS)}
    return [
        name
        for name, config in configs.items()
        if not (name in INSTALLER_CONFIGS or name.startswith("rendered-"))
        and any(authorized_keys.lists(keys_in(config), key) for key in keys)
    ]


def apply_config(api: kube.Api, name: str, role: str, passwd: dict[str, Any]) -> None:
    """Applies a MachineConfig that holds only SSH keys, in Ignition's `passwd` section."""
    config = {
        "apiVersion": "machineconfiguration.openshift.io/v1",
        "kind": "MachineConfig",
        "metadata": {"name": name, "labels": {machine_configs.ROLE: role}},
        "spec": {"config": {"ignition": {"version": "3.2.0"}, "passwd": passwd}},
    }
    api.apply(kube.MACHINE_CONFIGS, config)


def _stored_keys() -> Keys | None:
    return json.loads(paths.KEYS.read_text()) if paths.KEYS.exists() else None


def _users(config: Any) -> list[Any]:
    return list((config["spec"].get("config") or {}).get("passwd", {}).get("users", []))


def keys_in(config: Any) -> str:
    """A MachineConfig's keys as an authorized_keys file. The installer puts all in one entry."""
    entries = (entry for user in _users(config) for entry in user.get("sshAuthorizedKeys", []))
    return "".join(f"{line}\n" for entry in entries for line in entry.splitlines() if line)


def write(api: kube.Api, name: str, role: str, existing: Any, lines: list[str]) -> None:
    # The operator accepts only the user core, and Ignition refuses a key that is listed twice.
    core = next(iter(_users(existing) if existing else ()), {"name": "core"})
    passwd = {"users": [{**core, "sshAuthorizedKeys": list(dict.fromkeys(lines))}]}
    if existing:
        # The resourceVersion keeps this from overwriting a concurrent edit.
        metadata = {"resourceVersion": existing["metadata"]["resourceVersion"]}
        change = {"metadata": metadata, "spec": {"config": {"passwd": passwd}}}
        api.patch(f"{kube.MACHINE_CONFIGS}/{name}", change)
    else:
        apply_config(api, name, role, passwd)
