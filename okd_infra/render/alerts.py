"""Builds the helper's service that reports trouble, and the request for Alertmanager's route."""

import json
from collections.abc import Iterator

from okd_infra.config.alerts import SEVERITIES, AlertSettings
from okd_infra.onhelper import paths, protocol
from okd_infra.plan import Machine, Plan
from okd_infra.render import facts, timers
from okd_infra.render.files import UNITS, File, Part, Service, template


def request(plan: Plan, webhook: str | None) -> protocol.Alerts:
    """Builds the request also with no webhook, which removes ours from Alertmanager."""
    lowest = (plan.settings.alerts or AlertSettings()).severity
    return protocol.Alerts(
        lab=facts.lab_without_ingress(plan),
        helper=plan.helpers[0].name,
        webhook=webhook,
        severities=list(SEVERITIES[: SEVERITIES.index(lowest) + 1]),
        web=facts.internet_access(plan),
    )


def parts(plan: Plan, helper: Machine, webhook: str | None) -> Iterator[Part]:
    if not webhook:
        return
    backup = plan.settings.backup
    peers = [peer for peer in plan.helpers if peer != helper]
    watch: protocol.Watch = {
        **request(plan, webhook),
        "lab": facts.lab(plan),
        "helper": helper.name,
        "watches_cluster": helper == plan.helpers[0],
        "peers": {peer.name: str(peer.ip) for peer in peers},
        "pings_peers": not plan.shared_address,
        "backup_period": timers.backup_period(backup.schedule) if backup else None,
    }
    name = protocol.WATCH.name
    unit, stdin = f"okd-infra-{name}", f"{paths.CONFIG}/{name}.json"
    text = template("watch.service", program=paths.PROGRAM, rpc=name, stdin=stdin)
    yield Part(
        Service(name, unit, after_removal=(("rm", "-f", str(paths.ALERTS)),)),
        (
            File(stdin, json.dumps(watch, indent=2) + "\n", 0o600, needs_restart=True),
            File(f"{UNITS}/{unit}.service", text, needs_restart=True),
        ),
    )
