"""The systemd timers of a helper. Each one makes one call to the helper's program."""

import json
from collections.abc import Iterator
from dataclasses import replace

from okd_infra.distros import Distro
from okd_infra.onhelper import paths, protocol
from okd_infra.onhelper.protocol import Request, Rpc
from okd_infra.plan import Plan
from okd_infra.render import facts, nodes
from okd_infra.render.files import UNITS, File, Part, Service, template

_HOUR = 3600


def backup_period(schedule: str) -> int:
    """The seconds from one scheduled backup to the next."""
    return {"hourly": _HOUR, "weekly": 7 * 24 * _HOUR}.get(schedule, 24 * _HOUR)


def parts(plan: Plan, distro: Distro) -> Iterator[Part]:
    lab = facts.lab(plan)
    approval = protocol.ApproveCsrs(lab=lab, dresses=nodes.metadata(plan))
    yield timer(protocol.APPROVE_CSRS, approval, "Approve planned nodes' renewals")
    if plan.settings.certificates or plan.settings.publish:
        yield timer(protocol.RENEW, None, "Renew certificates", "daily")
    if (login := plan.settings.login) and login.ldap and login.ldap.groups_dn:
        yield timer(protocol.SYNC_GROUPS, None, "Copy the directory's groups", "hourly")
    if (settings := plan.settings.backup) and (backup := facts.backup(plan)):
        period = backup_period(settings.schedule)
        request = protocol.ScheduledBackUp(lab=lab, backup=backup, period_seconds=period)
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
