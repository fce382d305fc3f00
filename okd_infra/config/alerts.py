"""The settings for alerts. No message here repeats any part of the webhook's address."""

import re
from contextlib import suppress
from ipaddress import ip_address
from typing import Annotated, Literal
from urllib.parse import urlsplit

from okd_infra.config import on_change as on
from okd_infra.config.section import Section
from okd_infra.config.values import Choice, host, parsed_by
from okd_infra.errors import Invalid, set_command

SEVERITIES = "critical", "warning", "info"
# Braces are left out too, because Alertmanager reads the address as a template.
_NOT_IN_URL = re.compile(r"[^A-Za-z0-9._~:/?@!$&'()*+,;=%\[\]-]|%(?![0-9A-Fa-f]{2})")


def _webhook(value: str) -> str:
    command = set_command("alertsWebhook", secret=True)
    if _NOT_IN_URL.search(value):
        fix = f"percent-encode it (a space is %20, # is %23), and run: {command}"
        raise Invalid("has a character that a URL cannot hold as it is", fix)
    try:
        parts = urlsplit(value)
        name = host(parts.hostname or "")
        if parts.scheme not in ("http", "https") or parts.port == 0:
            raise ValueError
    except (Invalid, ValueError):
        fix = f"give one such as https://alerts.lab.example/hook to: {command}"
        raise Invalid("is not an http or https URL", fix) from None
    if _is_local(name):
        fix = f"give an address that the helper and the cluster's pods both reach to: {command}"
        raise Invalid("names localhost or a Service, which only one machine or pods reach", fix)
    return parts.geturl()


def _is_local(name: str) -> bool:
    with suppress(ValueError):
        return ip_address(name).is_loopback
    return name == "localhost" or name.endswith((".svc", ".svc.cluster.local"))


Webhook = Annotated[str, parsed_by(_webhook)]


class AlertSettings(Section):
    severity: Annotated[
        Literal["critical", "warning", "info"],
        Choice,
        on.update("Changes which of the cluster's alerts Alertmanager sends to alertsWebhook."),
    ] = "warning"
    """The lowest severity of the cluster's alerts that is sent. The helper sends all of its own."""
