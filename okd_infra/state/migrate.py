"""Opens what earlier releases stored. Release 0.1.0 wrote record format 1, and 0.2.0 format 2."""

import hashlib
import hmac
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from typing import Any

from okd_infra.config.keys import public_half
from okd_infra.plan import History, derive
from okd_infra.state.key_material import KeyMaterial
from okd_infra.state.resolve import StoredPlan, resolve

# Returns the request in Pulumi's state of the Cluster's step with this name, if there is one.
SavedRequest = Callable[[str], dict[str, Any] | None]


def upgraded_record(saved: dict[str, Any]) -> dict[str, Any]:
    """Converts a stored record of any format to the current one."""
    if saved["format"] == 1:
        saved = _from_format_1(saved)
    if saved["format"] <= 2:
        # Format 1 does not say whether finish.snapshot was on, so its snapshot counts as taken.
        settings = saved["settings"] or {"finish": {"snapshot": True}}
        saved["had_snapshot_step"] = settings.get("finish", {}).get("snapshot", False)
    saved = {key: value for key, value in saved.items() if key != "has_finishing"}
    if saved["settings"] and "nic_offsets" not in saved["history"]:
        saved["history"] = _with_nic_offsets(saved["settings"], History(**saved["history"]))
    return saved


def _from_format_1(saved: dict[str, Any]) -> dict[str, Any]:
    """Format 1 kept no settings. What it lacks is unknown until the next update."""
    history_keys = "bootstrap_retired", "masters_schedulable", "helper_disk_gib", "routers"
    history = {key: saved.pop(key) for key in history_keys} | {
        "hosts": {name: machine["host"] for name, machine in saved["machines"].items()},
        "is_installed": True,
    }
    helper = saved.pop("born_on")
    unknown = dict.fromkeys(("settings", "version", "inherited"))
    known = {"history": history, "helper": helper, "finished": {}, "names_images": False}
    return saved | unknown | known


def _with_nic_offsets(settings: dict[str, Any], history: History) -> dict[str, Any]:
    """Keeps the addresses of extra NICs. 0.2.0 stored none, but they follow from its settings."""
    applied = resolve(StoredPlan(settings, history))
    return asdict(replace(history, nic_offsets=derive.nic_offsets(applied.settings, history)))


def upgraded_host_check(result: dict[str, Any], private_key: str, zone: str) -> dict[str, Any]:
    """Adds to the last result of `check-hosts` what an earlier release did not save there."""
    if not result or "keys" in result:
        return result
    # Only 0.1.0, which wrote no owner tags, left `predates_marks` out.
    return {"predates_marks": True, "keys": asdict(keys_from_ssh_key(private_key, zone)), **result}


def applied_requests(saved_request: SavedRequest) -> dict[str, Any]:
    """The requests for `finish` and the add-ons ("extras"), in a stack that 0.2.0 updated last.

    0.2.0 had a command resource for each. They stay in the state until a later update finishes.
    """
    requests = {key: saved_request(f"helper-{key}") for key in ("finish", "extras")}
    return {key: request for key, request in requests.items() if request is not None}


def latest_plan_request(check_hosts: dict[str, Any], saved_request: SavedRequest) -> dict[str, Any]:
    """The request that holds the latest update's plan. 0.2.0 had a command `begun` for that."""
    return check_hosts if "begun" in check_hosts else saved_request("begun") or check_hosts


def keys_of_record(
    private_keys: Sequence[str],
    install_key: str | None,
    is_last_key: Callable[[str], bool],
    zone: str,
) -> KeyMaterial | None:
    """Derives the key material that formats 1 and 2 lack, if the last update's key is given.

    Format 2 kept `install_key`, the sshPrivateKey of the install.
    """
    known = {public_half(key): key for key in filter(None, [*private_keys, install_key])}
    last = next(filter(is_last_key, known), None)
    if not last:
        return None
    # The nodes trust the CAs from the install's key. A later key only replaced the helper.
    keys = keys_from_ssh_key(install_key or known[last], zone)
    return replace(keys, serial_key=last).including(last)


def keys_from_ssh_key(private_key: str, zone: str) -> KeyMaterial:
    """Derives the key material of a cluster from before 0.3.0, whose CAs came from its SSH key.

    HMAC hashes a long key first, so the key's hash gives the same results as the key.
    """
    key, public_key = private_key.encode(), public_half(private_key)
    private_ca_seed = hmac.digest(key, f"root of {zone}".encode(), "sha512").hex()
    return KeyMaterial(hashlib.sha256(key).hexdigest(), private_ca_seed, public_key, [public_key])
