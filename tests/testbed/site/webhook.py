"""A receiver of Alertmanager's webhook messages, in a namespace or on loopback."""

import json
import time
from typing import NamedTuple

from . import web

TOKEN = "a-token-that-no-log-may-hold"


class Delivery(NamedTuple):
    path: str
    headers: dict
    message: dict
    at: float  # monotonic


class Webhook:
    """It takes a message only while `status` is 200."""

    def __init__(self, namespace=None, host="127.0.0.1", tls=None):
        self.status, self.deliveries = 200, []
        self._server = web.Server(namespace, 0, _Handler, self, tls)
        self.url = f"http{'s' if tls else ''}://{host}:{self._server.server_address[1]}/{TOKEN}"

    @classmethod
    def in_office(cls, network, tls=None):
        name = "alerts.office.example"
        return cls(network.host("webhook", name=name), name, tls)

    def alerts(self):
        """Each alert so far, as its status, name and subject."""
        return [
            (alert["status"], alert["labels"]["alertname"], alert["labels"].get("subject"))
            for delivery in self.deliveries
            for alert in delivery.message["alerts"]
        ]

    def close(self):
        self._server.close()


class _Handler(web.Handler):
    def do_POST(self):
        webhook = self.server.owner
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if (status := webhook.status) == 200:
            delivery = Delivery(self.path, dict(self.headers), message, time.monotonic())
            webhook.deliveries.append(delivery)
        self.send_head(status, 0, {"Location": "/login"} if status == 302 else {})

    def do_GET(self):
        self.send_head(200, 0)
