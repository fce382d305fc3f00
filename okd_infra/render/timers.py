"""The systemd timers of a helper. Each one makes one call to the helper's program."""

import json
from collections.abc import Iterator
from dataclasses import replace

from okd_infra.distros import Distro
from okd_infra.onhelper import paths, protocol
from okd_infra.onhelper.protocol import Request, Rpc
from okd_infra.plan import Machine, Plan
from okd_infra.render import facts, nodes
from okd_infra.render.files import UNITS, File, Part, Service, template

_HOUR = 3600


def backup_period(schedule: str) -> int:
    """The seconds from one scheduled backup to the next."""
    return {"hourly": _HOUR, "weekly": 7 * 24 * _HOUR}.get(schedule, 24 * _HOUR)


def _backup_offset(schedule: str) -> int:
    """The seconds from the start of 1970 to its first scheduled backup."""
    hours, is_time_of_day, minutes = schedule.partition(":")
    if is_time_of_day:
        return int(hours) * _HOUR + int(minutes) * 60
    return 4 * 24 * _HOUR if schedule == "weekly" else 0  # systemd's week begins on Monday


def parts(plan: Plan, helper: Machine, distro: Distro) -> Iterator[Part]:
    """Both helpers have every timer. Its job finds out whether the other helper does the work."""
    lab = facts.lab(plan)
    # First, so that a helper knows of the other before one of its jobs runs.
    for other in (other for other in plan.helpers if other != helper):
        is_first = helper == plan.helpers[0]
        heartbeat = protocol.Heartbeat(lab=lab, is_first=is_first, peer_address=str(other.ip))
        yield timer(protocol.HEARTBEAT, heartbeat, "Keep in step with the other helper")
    approval = protocol.ApproveCsrs(lab=lab, dresses=nodes.metadata(plan))
    yield timer(protocol.APPROVE_CSRS, approval, "Approve planned nodes' renewals")
    if plan.settings.certificates or plan.settings.publish:
        yield timer(protocol.RENEW, None, "Renew certificates", "daily")
    if (login := plan.settings.login) and login.ldap and login.ldap.groups_dn:
        yield timer(protocol.SYNC_GROUPS, None, "Copy the directory's groups", "hourly")
    if (settings := plan.settings.backup) and (backup := facts.backup(plan)):
        period, offset = backup_period(settings.schedule), _backup_offset(settings.schedule)
        request = protocol.ScheduledBackUp(
            lab=lab, backup=backup, period_seconds=period, offset_seconds=offset
        )
        part = timer(protocol.BACK_UP, request, "Back up etcd", settings.schedule)
        yield replace(part, packages=distro.packages["nfs-client"] if settings.to else ())


def timer(rpc: Rpc[Request, None], request: Request, job: str, calendar: str = "") -> Part:
    """A timer for one call. Without a `calendar`, it runs every 30 seconds."""
    unit, stdin = f"okd-infra-{rpc.name}", f"{paths.CONFIG}/{rpc.name}.json"
    last_run = f"/var/lib/systemd/timers/stamp-{unit}.timer"
    values = {"job": job, "calendar": calendar, "must_finish": rpc.must_finish}
    service = template("rpc.service", program=paths.PROGRAM, rpc=rpc.name, stdin=stdin, **values)
    return Part(
        Service(rpc.name, f"{unit}.timer", after_removal=(("rm", "-f", last_run),)),
        (
            File(stdin, json.dumps(request, indent=2) + "\n", 0o600),
            File(f"{UNITS}/{unit}.service", service),
            File(f"{UNITS}/{unit}.timer", template("rpc.timer", **values), needs_restart=True),
        ),
    )
