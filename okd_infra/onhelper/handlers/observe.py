"""Collects what `status` shows, and the logs for a support archive, without any secret file."""

from __future__ import annotations

import json
from contextlib import suppress
from dataclasses import asdict

from .. import paths
from ..addons import inventory
from ..addons.discovery import Discovery
from ..cluster import kube, observation
from ..host import notes, state, transaction
from ..host.system import output_of
from ..protocol import ALERT_NOTES, GATHER, OBSERVE, LabRequest, Observation

_MAX_CHARACTERS = 2 * 1024**2
_TIMER_NOTES = "certificates", "login.ldap", *ALERT_NOTES
_GATHERED_KINDS = ("nodes", "csr", "clusteroperators", "clusterversion", "pods", "events")


@GATHER.handled_by
def gather(request: LabRequest) -> dict[str, str]:
    saved, observed = state.load(), observation.everything(request["lab"])
    services = transaction.Ledger.load(transaction.DAEMONS).services
    logs = {f"steps/{log.parent.name}.log": log for log in paths.JOBS.glob("*/log")}
    logs |= {"web.log": paths.WEB_LOG, "installer.log": paths.INSTALL / ".openshift_install.log"}
    files = {
        "observation.json": json.dumps(asdict(observed), indent=2),
        "state.json": json.dumps({**state.as_stored(saved), "identity": None}, indent=2),
        "drift.json": json.dumps(transaction.drift(), indent=2),
        "network.txt": output_of("ip", "address") + output_of("ip", "route"),
        "disks.txt": output_of("df", "--human-readable"),
        **{name: log.read_text(errors="replace") for name, log in logs.items() if log.exists()},
    }
    for service in services:
        if unit := service["unit"]:
            files[f"journal/{unit}.log"] = output_of("journalctl", "--unit", unit, "--lines=2000")
        public = [file for file in service["files"] if file["mode"] & 0o004]
        files |= {f"files{file['path']}": file["content"] for file in public}
    if not observed.cluster.error:
        options = ("--kubeconfig", paths.KUBECONFIG, "--request-timeout=20s", "--all-namespaces")
        for kind in _GATHERED_KINDS:
            files[f"cluster/{kind}.txt"] = output_of("oc", "get", kind, *options, "--output=wide")
    password = saved.identity["kubeadmin_password"] if saved.identity else None
    return {name: _redacted(text[-_MAX_CHARACTERS:], password) for name, text in files.items()}


def _redacted(text: str, password: str | None) -> str:
    return text.replace(password, "[secret]") if password else text


@OBSERVE.handled_by
def observe(request: LabRequest) -> Observation:
    observed = observation.everything(request["lab"])
    if observed.is_installed and not observed.cluster.error:
        with suppress(kube.ApiError):
            discovery = Discovery(kube.client(request["lab"]))
            entries = (each for each in inventory.load(discovery).values() if not each.is_removed)
            observed.extras = {each.setting: each.fault(discovery) for each in entries}
        observed.extras |= {name: text for name in _TIMER_NOTES if (text := notes.read(name))}
    return observed
