"""The calls that report trouble to the owner's webhook, and install security updates."""

from __future__ import annotations

from typing import TypedDict

from .base import InternetAccess, Lab, Rpc
from .helper import Packages

HAPROXY_STATUS_PORT = 9000
# The helper's notes of what fails. `okd-infra status` shows each under its name.
WEBHOOK_NOTE, ROUTE_NOTE = "alertsWebhook", "alerts"
SECURITY_UPDATES_NOTE = "helper.securityUpdates"
ALERT_NOTES = WEBHOOK_NOTE, ROUTE_NOTE, SECURITY_UPDATES_NOTE


class Alerts(TypedDict):
    lab: Lab
    helper: str  # the name of the helper that gets this request
    webhook: str | None  # a secret
    severities: list[str]  # of the cluster's alerts that are sent
    web: InternetAccess


class PeerCheck(TypedDict, total=False):  # an update delivers the program before its request
    pings_peers: bool  # they have no HAProxy to ask


class Watch(Alerts, PeerCheck):
    watches_cluster: bool  # the first helper does; the second only while the first is down
    peers: dict[str, str]  # the other helper's name and address
    backup_period: int | None  # in seconds


class SecurityUpdates(Packages):
    dns_addresses: list[str]  # where this helper answers DNS queries
    shared_address: str | None


WATCH = Rpc[Watch, None]("watch")
ROUTE_ALERTS = Rpc[Alerts, None]("route-alerts", "alerts", is_job=True)
SET_STOPPED = Rpc[bool, None]("set-stopped", "alerts")  # whether the cluster is off on purpose
SECURITY_UPDATES = Rpc[SecurityUpdates, None](
    "security-updates", "security_updates", must_finish=True
)
