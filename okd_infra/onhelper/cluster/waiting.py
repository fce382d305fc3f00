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
            found = readiness.conditions(lab, cluster, is_installed=is_installed)
            line = f"{readiness.phase(found)}: {readiness.counts(lab, cluster)}"
            # Pulumi shows only a step's last line, and the user may have to act.
            names = ", ".join(node["name"] for node in once.to_boot(lab, nodes))
            progress.tell(f"{line}; waiting for you to boot {names}" if names else line)
            # API servers restart several times during an install.
            with suppress(kube.ApiError):
                if not cluster.error and is_done(cluster, nodes):
                    return cluster
            time.sleep(_INTERVAL)
    raise Failure(_time_out(lab, progress.elapsed))


def _time_out(lab: Lab, elapsed: str) -> str:
    seen = observation.everything(lab)
    lines = [f"gave up after {elapsed} in phase '{readiness.phase_of(lab, seen)}'."]
    lines += [f"  {line}" for line in diagnosis.explain(lab, seen)]
    stuck = [node for node in lab["nodes"] if diagnosis.stuck_at(lab, node, seen)]
    journal = output_of(
        "journalctl", "--unit=dnsmasq", "--unit=haproxy", "--lines=500", "-o", "cat"
    )
    marks = [mark for node in stuck for mark in (node["mac"], f"/{node['name']} ")]
    if relevant := [line for line in journal.splitlines() if any(mark in line for mark in marks)]:
        lines += ["The helper's log on these nodes:", last_lines("\n".join(relevant))]
    return "\n".join([*lines, "The machines keep running, and the same command waits again."])
