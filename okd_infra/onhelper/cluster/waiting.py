"""Waits until the cluster is as wanted, and meanwhile approves the CSRs of planned nodes."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from .. import diagnosis, readiness
from ..boot import once
from ..host import state
from ..host.system import Failure, Progress, last_lines, output_of
from ..protocol import ClusterView, Lab
from . import kube, observation
from .approver import approving

_INTERVAL = 0.25


def until(
    api: kube.Api, lab: Lab, timeout: int, is_done: Callable[[ClusterView, dict[str, Any]], bool]
) -> ClusterView:
    progress, deadline = Progress(), time.monotonic() + timeout
    is_installed = state.load().is_installed
    with approving(api, lab):
        while time.monotonic() < deadline:
            cluster, nodes = observation.view(api, lab)
            conditions = readiness.conditions(lab, cluster, is_installed=is_installed)
            line = f"{readiness.phase(conditions)}: {readiness.counts(lab, cluster)}"
            # Pulumi shows only a step's last line, and the user may have to act.
            names = ", ".join(node["name"] for node in once.awaiting_boot(lab, nodes))
            progress.report(f"{line}; waiting for you to boot {names}" if names else line)
            # API servers restart several times during an install.
            with suppress(kube.ApiError):
                if not cluster.error and is_done(cluster, nodes):
                    return cluster
            time.sleep(_INTERVAL)
    raise Failure(_timeout_message(lab, progress.elapsed))


def _timeout_message(lab: Lab, elapsed: str) -> str:
    observed = observation.everything(lab)
    lines = [f"gave up after {elapsed} in phase '{readiness.phase_of(lab, observed)}'."]
    lines += [f"  {line}" for line in diagnosis.explain(lab, observed)]
    stuck = [node for node in lab["nodes"] if diagnosis.stuck_at(lab, node, observed)]
    journal = output_of(
        "journalctl", "--unit=dnsmasq", "--unit=haproxy", "--lines=500", "-o", "cat"
    )
    patterns = [text for node in stuck for text in (node["mac"], f"/{node['name']} ")]
    if relevant := [
        line for line in journal.splitlines() if any(text in line for text in patterns)
    ]:
        lines += ["The helper's log on these nodes:", last_lines("\n".join(relevant))]
    return "\n".join([*lines, "The machines keep running, and the same command waits again."])
