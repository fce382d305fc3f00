"""Keeps our webhook in the cluster's Alertmanager configuration, which is a Secret."""

from __future__ import annotations

import base64
from typing import Any
from urllib.parse import urlsplit

from .. import alertmanager_config
from ..host import downloads, notes
from ..host.system import Failure, digest
from ..protocol import Alerts
from . import kube

_SECRET = "/api/v1/namespaces/openshift-monitoring/secrets/alertmanager-main"
_KEY = "alertmanager.yaml"
_NOTE = "alertmanager"  # the digest of the webhook that an update has tested
_TRIES = 5


def reconcile(api: kube.Api, request: Alerts) -> bool:
    """Adds, updates or removes our part. Returns False if the cluster has no Alertmanager."""
    tries = _TRIES
    while secret := api.find(_SECRET):
        if (wanted := _edited(text := _text_of(secret), request)) == text:
            return True
        unchanged = {"resourceVersion": secret["metadata"]["resourceVersion"]}
        data = {_KEY: base64.b64encode(wanted.encode()).decode()}
        try:
            api.patch(_SECRET, {"metadata": unchanged, "data": data})
            return True
        except kube.ApiError as error:
            if error.status != 409 or not (tries := tries - 1):  # 409: somebody else has edited it
                raise
    return False


def sends_to(api: kube.Api, webhook: str) -> bool:
    return f'"{webhook}"' in _text_of(api.find(_SECRET) or {})


def is_recorded(webhook: str | None) -> bool:
    """Whether this is the webhook that the last update left the cluster with."""
    return bool(notes.read(_NOTE) == (webhook and digest(webhook)))


def record(webhook: str | None) -> None:
    notes.write(_NOTE, webhook and digest(webhook))


def _text_of(secret: Any) -> str:
    return base64.b64decode((secret.get("data") or {}).get(_KEY, "")).decode(errors="replace")


def _edited(text: str, request: Alerts) -> str:
    url = request["webhook"]
    proxy = downloads.proxies_for(url, request["web"]).get(urlsplit(url).scheme) if url else None
    try:
        return alertmanager_config.edited(text, url, request["severities"], proxy)
    except alertmanager_config.Uneditable as error:
        raise Failure(
            f"alertsWebhook: {_KEY} in the Secret openshift-monitoring/alertmanager-main {error}, "
            "so it was left as it is.\nCorrect that file, or delete the Secret to get the default "
            "one back. Then run pulumi up."
        ) from None
