"""Runs openshift-install, which creates the cluster's certificates and its nodes' boot files."""

from __future__ import annotations

import os

import yaml

from .. import paths
from ..host.system import Failure, delete, run, say, write
from ..protocol import ClusterCredentials, Prepare
from . import offers, public_roots

AGENT_ISO = "agent"
_SCHEDULER = paths.INSTALL / "manifests/cluster-scheduler-02-config.yml"


def generate(request: Prepare, install_token: str) -> ClusterCredentials:
    lab = request["lab"]
    # The installer reuses whatever it finds, old certificates included.
    delete(paths.INSTALL, paths.ISOS, offers.IGNITION, offers.AGENT)
    for name, text in request["inputs"].items():
        if lab["installer"] == "agent" and name == "install-config.yaml":
            text = public_roots.added_to(text)
        if lab["installer"] == "agent" or "/" not in name:
            write(paths.INSTALL / name, text.encode())
    if lab["installer"] == "upi":
        _make_ignition(request)
    elif lab["boot"] == "pxe":
        _run(request, "agent", "create", "pxe-files")
    else:
        _run(request, "agent", "create", "image")
        paths.ISOS.mkdir()
        (paths.INSTALL / "agent.x86_64.iso").replace(paths.ISOS / f"{AGENT_ISO}.iso")
    os.sync()
    return ClusterCredentials(
        token=install_token,
        kubeconfig=(paths.INSTALL / "auth/kubeconfig").read_text(),
        kubeadmin_password=(paths.INSTALL / "auth/kubeadmin-password").read_text().strip(),
    )


def _make_ignition(request: Prepare) -> None:
    _run(request, "create", "manifests")
    scheduler = yaml.safe_load(_SCHEDULER.read_text())
    if "mastersSchedulable" not in scheduler.get("spec", {}):
        raise Failure(f"This installer's {_SCHEDULER.name} has no mastersSchedulable to set.")
    scheduler["spec"]["mastersSchedulable"] = request["masters_schedulable"]
    _SCHEDULER.write_text(yaml.safe_dump(scheduler))
    for name, text in request["inputs"].items():
        if "/" in name:
            write(paths.INSTALL / name, text.encode())
    _run(request, "create", "ignition-configs")


def _run(request: Prepare, *arguments: str) -> None:
    say(f"openshift-install {' '.join(arguments)}")
    scratch = paths.HOME / "tmp"  # /tmp may be a tmpfs
    delete(scratch)
    scratch.mkdir()
    environment = {"TMPDIR": str(scratch), **request["web"]["proxy_environment"]}
    run("openshift-install", *arguments, "--dir", paths.INSTALL, environment=environment)
