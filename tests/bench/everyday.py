"""The commands that a user runs again and again, and how they grow with the lab."""

import contextlib
import json
import os
import re
import statistics
import sys
import time
from pathlib import Path

from tests.lab.support import Rehearsal

from . import Table

ROUNDS, BRIEF_ROUNDS = 7, 51
LIBRARIES = "import pydantic.main, typer, yaml"
BARE = """
import pulumi, pulumi_command, pulumi_proxmoxve

provider = pulumi_proxmoxve.Provider("proxmox", endpoint={endpoint!r})
for number in range({count} - 2):
    pulumi_command.local.Command(f"nothing-{{number}}")
"""


def medians(*actions, rounds):
    """In turns, so that a busy moment slows all alike."""
    times = [[] for _ in actions]
    for _ in range(rounds):
        for action, own in zip(actions, times, strict=True):
            began = time.perf_counter()
            action()
            own.append(time.perf_counter() - began)
    return [statistics.median(own) for own in times]


def compared(ours, baseline, rounds=ROUNDS):
    ours, baseline = medians(ours, baseline, rounds=rounds)
    return [f"{ours:.2f}", f"{baseline:.2f}", f"{ours / baseline:.2f}"]


def watched(process):
    """Its output, its seconds, and the peak MiB of it and all that it starts."""
    began, peak = time.perf_counter(), 0
    while process.poll() is None:
        peak = max(peak, sum(proportional_kib(process.pid)))
        time.sleep(0.1)
    seconds, output = time.perf_counter() - began, process.finish()
    assert process.returncode == 0, output
    return output, f"{seconds:.1f} s, {peak // 1024} MiB"


def proportional_kib(session):
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError, TypeError):
            if os.getsid(int(entry.name)) == session:
                yield int(re.search(r"Pss: +(\d+)", (entry / "smaps_rollup").read_text())[1])


def no_change(directory):
    with Rehearsal("standard", directory / "ours") as lab:
        lab.up()
        count = len([r for r in lab.state()["resources"] if "providers" not in r["type"]])
        program = BARE.format(endpoint=lab.proxmox.endpoint, count=count)
        with Rehearsal("standard", directory / "bare", program=program) as bare:
            bare.pulumi("up")
            before = lab.ssh_connections
            rows = {
                "`check`": compared(
                    lambda: lab.cli("check"),
                    lambda: lab.project.run(sys.executable, "-c", LIBRARIES),
                    BRIEF_ROUNDS,
                ),
                f"No-change `pulumi up`, {count} resources": compared(
                    lambda: lab.pulumi("up", "--expect-no-changes"),
                    lambda: bare.pulumi("up", "--expect-no-changes"),
                ),
            }
        connections = lab.ssh_connections - before
    title = f"Median seconds of runs that opened {connections} SSH connections"
    return Table(title, ["Ours", "Baseline", "Ratio"], rows)


def growth(directory):
    rows = {}
    network = {"network.cidr": "192.168.40.0/22", "cluster.podNetwork": "10.128.0.0/12"}
    with Rehearsal("standard", directory / "large", network) as lab:
        for workers in (3, 50, 500):
            lab.edit("workers.compute.count", workers)
            verbs = [["plan"], ["render", "--out", f"rendered-{workers}"]]
            cells = [
                watched(lab.project.start(sys.executable, "-m", "okd_infra", *v))[1] for v in verbs
            ]
            output, cell = watched(lab.start_pulumi("preview", "--json"))
            commands = [step for step in json.loads(output)["steps"] if ":Command::" in step["urn"]]
            rows[f"{workers} workers"] = [*cells, cell, len(commands)]
    columns = ["`plan`", "`render`", "`pulumi preview`", "Command resources"]
    return Table("Time, and peak memory of all processes together", columns, rows)


def run(directory):
    yield no_change(directory)
    yield growth(directory)
