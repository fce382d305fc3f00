"""The part of `okd-infra status` about the version, the certificates and the backups."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

from okd_infra.errors import counted
from okd_infra.onhelper import trouble
from okd_infra.onhelper.protocol import Observation
from okd_infra.plan import Plan
from okd_infra.render.timers import backup_period

_HOUR, _DAY = 3600, 24 * 3600


def report(observed: Observation) -> dict[str, Any]:
    last = observed.last_backup
    backup = None
    if last and last["made_at"]:
        made_at = _timestamp(last["made_at"])
        backup = {"name": last["name"], "madeAt": made_at, "isCopied": last["is_copied"]}
    expiries = {name: _timestamp(expiry) for name, expiry in observed.expiries.items()}
    return {"version": observed.version, "certificatesExpire": expiries, "lastBackup": backup}


def lines(status: Mapping[str, Any], now: float) -> Iterator[str]:
    if version := status.get("version"):
        yield f"version: {version}"
    if expiries := status.get("certificatesExpire"):
        yield "certificates expire: " + ", ".join(f"{k} {v[:10]}" for k, v in expiries.items())
    if backup := status.get("lastBackup"):
        age = _age(now - datetime.fromisoformat(backup["madeAt"]).timestamp())
        yield f"last good backup: {age} ago, {backup['name']}"


def warnings(plan: Plan, observed: Observation, now: float) -> Iterator[str]:
    wanted, settings = plan.settings.cluster.version, plan.settings.backup
    last = observed.last_backup
    if observed.version not in (None, wanted):
        yield f"note: cluster.version is {wanted}; to apply it, run okd-infra upgrade"
    for found in (*trouble.certificates(observed, now), *trouble.disk(observed)):
        yield f"warning: {found.message}"
    if not (settings and last and observed.is_installed):
        return
    for found in trouble.backups(observed, now, backup_period(settings.schedule)):
        yield f"warning: {found.message}"
    made_on = last.get("version", observed.version)
    if observed.version and made_on != observed.version:
        problem = f"the last backup is of {made_on}, and cannot restore {observed.version}"
        yield f"warning: {problem}; run okd-infra backup"
    if last["made_at"] and not last["is_copied"]:
        fix = "" if settings.to else "; set backup.to, or run okd-infra backup"
        yield f"warning: the last backup is only on the helper, and would be lost with it{fix}"


def _timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")


def _age(seconds: float) -> str:
    for size, unit in ((_DAY, "day"), (_HOUR, "hour")):
        if seconds >= 2 * size:
            return counted(int(seconds // size), unit)
    return counted(max(int(seconds // 60), 0), "minute")
