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


def upgraded_record(saved: dict[str, Any]) -> dict[str, Any]:
    """A stored record of any format, with the fields of today's."""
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
    settled = "bootstrap_retired", "masters_schedulable", "helper_disk_gib", "routers"
    history = {key: saved.pop(key) for key in settled} | {
        "hosts": {name: made["host"] for name, made in saved["machines"].items()},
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


def keys_of_record(
    private_keys: Sequence[str],
    install_key: str | None,
    is_last_key: Callable[[str], bool],
    zone: str,
) -> KeyMaterial | None:
    """The key material that formats 1 and 2 lack. None unless the last update's key is given.

    Format 2 kept `install_key`, the sshPrivateKey of the install.
    """
    known = {public_half(key): key for key in filter(None, [*private_keys, install_key])}
    last = next(filter(is_last_key, known), None)
    if not last:
        return None
    # The nodes trust the CAs of the install. A later key made a new helper.
    keys = keys_from_ssh_key(install_key or known[last], zone)
    return replace(keys, serial_key=last).including(last)


def keys_from_ssh_key(private_key: str, zone: str) -> KeyMaterial:
    """The key material of a cluster from before 0.3.0, whose CAs came from its SSH key by HMAC.

    HMAC hashes a long key first, so the key's hash gives the same results as the key.
    """
    key, public_key = private_key.encode(), public_half(private_key)
    private_ca_seed = hmac.digest(key, f"root of {zone}".encode(), "sha512").hex()
    return KeyMaterial(hashlib.sha256(key).hexdigest(), private_ca_seed, public_key, [public_key])
