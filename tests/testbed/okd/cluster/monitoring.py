"""Alertmanager's Secret. The monitoring operator creates it, and never updates it.

The values are those of openshift/cluster-monitoring-operator, assets/alertmanager/secret.yaml.
"""

import base64

import yaml

from .api import resource

SECRET, KEY = ("alertmanager-main", "openshift-monitoring"), "alertmanager.yaml"


def default_config():
    def inhibits(source, targets):
        return {
            "equal": ["namespace", "alertname"],
            "source_matchers": [f"severity = {source}"],
            "target_matchers": [f"severity {targets}"],
        }

    routes = {"Watchdog": "alertname = Watchdog", "Critical": "severity = critical"}
    config = {
        "global": {"http_config": {"proxy_from_environment": True}},
        "inhibit_rules": [inhibits("critical", "=~ warning|info"), inhibits("warning", "= info")],
        "receivers": [{"name": name} for name in ("Default", *routes)],
        "route": {
            "group_by": ["namespace"],
            "group_interval": "5m",
            "group_wait": "30s",
            "receiver": "Default",
            "repeat_interval": "12h",
            "routes": [{"matchers": [rule], "receiver": name} for name, rule in routes.items()],
        },
    }
    return yaml.safe_dump(config).rstrip()


def default_secret():
    return resource("Secret", *SECRET, data=_data(default_config()))


def read_config(api):
    return base64.b64decode(api.get("Secret", *SECRET)["data"][KEY]).decode()


def write_config(api, text):
    api.patch("Secret", SECRET[0], {"data": _data(text)}, SECRET[1])


def _data(text):
    return {KEY: base64.b64encode(text.encode()).decode()}
