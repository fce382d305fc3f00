"""A rehearsed `pulumi up` of 3+3 nodes, beside the work on its critical path that is not ours."""

import threading
import time

from tests.lab.support import Rehearsal
from tests.testbed.okd.cluster.api import condition

from . import Table

PARTS = "Image", "Helper boot", "Packages", "Nodes"
LABS = {
    "Emulated helper VM": {"helper": "vm", "real_firmware": ["compute-1"]},
    "Container helper": {"helper": "container"},
}


class Stopwatch:
    """Notes when each of some conditions first holds, by looking at the lab from outside."""

    def __init__(self, **conditions):
        self.at = {}
        self._conditions = conditions
        self._thread = threading.Thread(target=self._look, daemon=True)
        self._thread.start()

    def _look(self):
        while waiting := self._conditions.keys() - self.at.keys():
            self.at |= {name: time.time() for name in waiting if self._conditions[name]()}
            time.sleep(0.05)


def is_complete(cluster):
    ready = [node for node in cluster.all("Node") if condition(node, "Ready")]
    return cluster.is_installed and len(ready) == 6


def measure(lab):
    """The seconds of each part that is not ours, of the whole, and of the slowest approval."""

    def has_been(action, name):
        return lambda: action in lab.proxmox.actions(lab.vm_name(name))

    watch = Stopwatch(
        image=lambda: any("qcow2" in request.url for request in lab.internet.requests),
        helper=has_been("start", "helper"),
        packages=lambda: lab.mirror.requests,
        nodes=has_been("create", "bootstrap"),
        installed=lambda: lab.okd.cluster and is_complete(lab.okd.cluster),
    )
    began = time.time()
    lab.up()
    total, at = time.time() - began, watch.at

    def written(path):
        return float(lab.ssh(lab.helper, f"sudo stat --format %.3Y {path}"))

    # The helper's clock is compared with itself, or with ours through one offset.
    offset = float(lab.ssh(lab.helper, "date +%s.%N")) - time.time()
    latencies = lab.okd.cluster.approval_latencies
    theirs = [
        at["helper"] - at["image"],
        written("/var/lib/cloud/instance/boot-finished") - offset - at["helper"],
        written("/var/log/apt/history.log") - offset - at["packages"],
        at["installed"] - at["nodes"] - 2 * max(latencies),  # a worker waits for us twice
    ]
    return theirs, total, max(latencies)


def run(directory):
    rows = {}
    for title, options in LABS.items():
        with Rehearsal("standard", directory / options["helper"], **options) as lab:
            theirs, total, latency = measure(lab)
        seconds = [f"{value:.1f}" for value in (*theirs, sum(theirs), total)]
        rows[title] = [*seconds, f"{total / sum(theirs):.2f}", f"{latency:.2f}"]
    yield Table("Seconds", [*PARTS, "Sum", "`pulumi up`", "Ratio", "Slowest approval"], rows)
