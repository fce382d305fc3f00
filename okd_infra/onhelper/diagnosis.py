"""Explains how far an install has come and what blocks it, for `status` and for time-outs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from . import paths, readiness
from .protocol import Lab, Node, Observation


class Step(NamedTuple):
    """One step of a node's install, with what to tell the user if it has not happened."""

    has_happened: bool
    missing: str
    cause: str


def boot_files(node: Node, observed: Observation) -> list[str]:
    """The kinds of boot file that the node has fetched from the helper."""
    patterns = {
        "script": ("/offers/",),
        "kernel": ("/coreos/kernel", "vmlinuz"),
        "initramfs": ("/coreos/initramfs", "initrd"),
        "rootfs": ("rootfs",),
        "ignition": ("/ignition/",),
    }
    served = " ".join(observed.fetches.get(node["ip"], []))
    return [name for name, parts in patterns.items() if any(part in served for part in parts)]


def stuck_at(lab: Lab, node: Node, observed: Observation, is_running: bool = True) -> Step | None:
    """The step at which a node is stuck: the one after the furthest step that it has reached."""
    if not is_running:
        return Step(False, "is not running", "okd-infra start starts it; pulumi up creates it")
    if observed.is_installed and observed.cluster.error and node["ip"] in observed.answering:
        return None
    steps = [*_boot_steps(lab, node, observed), *_join_steps(lab, node, observed)]
    done = max((index + 1 for index, step in enumerate(steps) if step.has_happened), default=0)
    return steps[done] if done < len(steps) else None


def boot_instructions(lab: Lab, node: Node, is_installed: bool, *, was_installed: bool) -> str:
    """Tells the user how to boot an existing machine."""
    name, disk = node["name"], node["existing"]["disk"]
    if was_installed:
        return f"{name} is installed already; to erase it again, run: okd-infra replace {name}"
    erases = f"This erases {disk}"
    if lab["installer"] == "agent" and not is_installed:
        erases += ", and the agent installer clears the boot sector of every other bootable disk"
    if lab["boot"] == "pxe":
        return f"boot {name} from the network, by its NIC {node['mac']}. {erases}."
    iso = paths.ISOS / (f"join-{name}.iso" if is_installed else "agent.iso")
    fetch = f"okd-infra ssh helper -- sudo cat {iso} > {iso.name}"
    return f"boot {name}, once, from {iso.name}. {erases}. To get that file: {fetch}"


def _boot_steps(lab: Lab, node: Node, observed: Observation) -> Iterator[Step]:
    console = "look at its console"
    if lab["boot"] == "pxe":
        fetched = boot_files(node, observed)
        yield Step(
            observed.leases.get(node["ip"]) == node["mac"],
            "has taken no DHCP lease",
            f"boot it from the network, and check that the NIC {node['mac']} has a link"
            if "existing" in node
            else "check the VMs' bridge and VLAN, and that the hosts' switch carries them",
        )
        yield Step(
            "script" in fetched,
            "has fetched no boot script",
            f"a firewall blocks TFTP or port 8080, or it took another DHCP offer; {console}",
        )
        yield Step("kernel" in fetched, "has fetched no kernel", "run okd-infra doctor")
        yield Step("initramfs" in fetched, "has fetched no initramfs", "check network.mtu")
        yield Step(
            "rootfs" in fetched,
            "has fetched no root file system",
            f"its kernel did not start, as with too old a CPU model; {console}",
        )
        if lab["installer"] == "upi":
            yield Step(
                "ignition" in fetched,
                "has fetched no Ignition file",
                f"the live system did not start, as with too little memory; {console}",
            )
    if "existing" in node:
        console += f", and check that it has {node['existing']['disk']} and boots from it"
    yield Step(
        node["ip"] in observed.answering,
        f"does not answer at {node['ip']}",
        f"it is writing its disk or rebooting, or it cannot reach the network; {console}",
    )


def _join_steps(lab: Lab, node: Node, observed: Observation) -> Iterator[Step]:
    name, cluster = node["name"], observed.cluster
    if node["role"] == "bootstrap":
        yield Step(
            observed.is_bootstrapped or not cluster.error,
            "serves no API",
            f"it is pulling the release, or cannot; see okd-infra ssh {name} -- "
            "journalctl -u release-image -u node-image-pull -u bootkube",
        )
        return
    cause = f"it cannot fetch its config from api-int.{lab['zone']}:22623, or its images"
    if not observed.is_bootstrapped and lab["installer"] == "agent":
        cause = "the installer starts once every host has booted and passed its checks"
    elif not observed.is_bootstrapped and (node["role"] == "worker" or cluster.error):
        cause = "it waits for the bootstrap, which is normal"
    objections = [objection for _, requester, objection in cluster.pending if requester == name]
    yield Step(bool(objections), "has asked for no certificate", cause)
    yield Step(
        name in cluster.nodes,
        "has not registered",
        f"its CSR is pending: {_why_pending(objections[-1] if objections else None)}",
    )
    yield Step(cluster.nodes.get(name, "") is None, "is not Ready", cluster.nodes.get(name) or "")


def _why_pending(objection: str | None) -> str:
    return objection or "it is valid; pulumi up or okd-infra start approves it"


def expected_now(lab: Lab, observed: Observation) -> Iterator[str]:
    """Notes on errors that look fatal, but are normal at this stage."""
    has_workers = any(node["role"] == "worker" for node in lab["nodes"])
    if has_workers and lab["installer"] == "upi" and not observed.is_bootstrapped:
        yield "workers get HTTP 500 from port 22623 until the bootstrap is complete"
    if any(states.get("ingress-https") == "DOWN" for states in observed.backends.values()):
        yield "ingress backends are down on nodes that run no router"
    if observed.is_bootstrapped and any(
        node["role"] == "bootstrap" and node["name"] in observed.backends for node in lab["nodes"]
    ):
        yield "the bootstrap node's backends are down: its work is done"


def explain(lab: Lab, observed: Observation, running: Mapping[str, bool] = {}) -> list[str]:
    lines = [
        f"{node['name']} {step.missing}: {step.cause}"
        for node in lab["nodes"]
        if (step := stuck_at(lab, node, observed, running.get(node["name"], True)))
    ]
    if observed.has_expired:
        lines.append(
            "the install's certificates are over a day old, and have expired: "
            "if any node has booted, run okd-infra reinstall; else pulumi up"
        )
    if observed.cluster.error and observed.is_bootstrapped:
        lines.append(observed.cluster.error)
    lines += [
        f"CSR {request} for {node} is pending: {_why_pending(objection)}"
        for request, node, objection in observed.cluster.pending
    ]
    lines += [f"{name} has no serving certificate yet" for name in observed.cluster.unserved]
    lines += [f"{name} is {text}" for name, text in readiness.unhealthy(observed.cluster).items()]
    return lines + [f"expected now: {note}" for note in expected_now(lab, observed)]
