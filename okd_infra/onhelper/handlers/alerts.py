"""Tests a new webhook, points Alertmanager at it, and records a planned stop."""

from __future__ import annotations

import time

from .. import alerts
from ..cluster import alertmanager, kube
from ..host import notes, planned_work, webhook
from ..host.system import Failure, Progress, say
from ..protocol import ROUTE_ALERTS, ROUTE_NOTE, SET_STOPPED, WEBHOOK_NOTE, Alerts
from ..trouble import Trouble

_TEST_SECONDS = 10


@ROUTE_ALERTS.handled_by
def route_alerts(request: Alerts) -> None:
    lab, url = request["lab"], request["webhook"]
    if not url:
        notes.write(WEBHOOK_NOTE, None)
        notes.write(ROUTE_NOTE, None)
    is_changed = not alertmanager.is_recorded(url)
    # A cluster that is down must not block other edits. Otherwise look, as after a restore.
    if not (is_changed or kube.client(lab).answers()):
        return
    api = kube.await_api(lab)
    # A new helper does not test the cluster's webhook again: an outage would block its recovery.
    if url and is_changed and not alertmanager.sends_to(api, url):
        _send_test(url, request)
    if not alertmanager.reconcile(api, request) and url:
        say("note: the cluster has no Alertmanager, so only the helper's own alerts are sent")
    alertmanager.record(url)


def _send_test(url: str, request: Alerts) -> None:
    """Sends an alert that is already resolved, so that it wakes nobody."""
    zone, now = request["lab"]["zone"], time.time()
    test = Trouble("test", "webhook", f"okd-infra sends the alerts of {zone} here")
    alert = alerts.ended(
        alerts.begun(test, {"cluster": zone, "helper": request["helper"]}, now), now
    )
    if error := Progress().retry(
        lambda: webhook.post(url, request["web"], alert), "trying alertsWebhook", _TEST_SECONDS
    ):
        raise Failure(
            f"alertsWebhook did not take a test message: {error}.\n"
            "It must be reachable from the helper, and accept Alertmanager's webhook JSON.\n"
            "To change it, run: pulumi config set --secret okd-infra:alertsWebhook"
        )


@SET_STOPPED.handled_by
def set_stopped(is_stopped: bool) -> None:
    planned_work.set_stopped(is_stopped)
