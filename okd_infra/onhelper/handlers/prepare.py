"""Creates the boot media for new nodes, and checks that they are served before any node starts."""

from __future__ import annotations

import http.client
import secrets
import time
from pathlib import Path

from .. import paths
from ..boot import coreos, installer, offers, once
from ..cluster import joining, owned_nodes
from ..host import downloads, jobs, notes, state
from ..host.system import Failure, delete, digest
from ..protocol import INSTALL, PREPARE, REISSUE, REOFFER, Lab, Prepare, Prepared, Reissue

_FRESH_SECONDS = 12 * 3600  # the installer's certificates last a day, and rotate from hour 16


@PREPARE.handled_by
def prepare(request: Prepare) -> Prepared:
    # The job of an interrupted update may still run, and would withdraw offers by its old plan.
    jobs.Job(INSTALL).stop()
    with state.changing() as saved:
        saved.frozen = {k: value for k, value in saved.frozen.items() if k in request["frozen"]}
    offers.withdraw_all_but(request["lab"]["nodes"])  # a node may have left before it joined
    offers.free_addresses(request["lab"]["nodes"])
    isos = _prepare_joining(request) if saved.is_installed else _prepare_install(request)
    notes.write(notes.IS_AS_INSTALLED, state.load().inputs_digest == _digest(request))
    _verify_served(request["lab"])
    install_token = state.credentials()["token"]
    return Prepared(token=install_token, isos=isos, made_at=state.load().generated_at)


@REISSUE.handled_by
def reissue(request: Reissue) -> dict[str, str]:
    """Creates the ISOs for recreated VMs, which can be recognized only once they exist."""
    blank = state.load().is_installed and owned_nodes.blank(request["lab"], request["vms"])
    return joining.make_isos(request, blank) if blank else {}


@REOFFER.handled_by
def reoffer(address: str) -> None:
    once.permit_again(address)


def generate(request: Prepare) -> None:
    saved, now = state.load(), time.time()
    if not must_generate(request, saved, now, has_begun=saved.has_begun):
        return
    if not offers.has_begun():
        offers.withdraw_all_but([])  # so that no node can boot after the next check
    if not must_generate(request, saved, now, has_begun=offers.has_begun()):
        return
    jobs.Job(INSTALL).stop()  # the job would keep waiting with the old credentials
    with state.changing() as saved:
        saved.inputs_digest, saved.node_addresses = "", {}
    install_token = saved.identity["token"] if saved.identity else secrets.token_hex(8)
    identity = installer.generate(request, install_token)
    with state.changing() as saved:
        saved.identity, saved.generated_at, saved.frozen = identity, now, request["frozen"]
        saved.inputs_digest, saved.node_addresses = _digest(request), _addresses(request["lab"])


def must_generate(request: Prepare, saved: state.State, now: float, *, has_begun: bool) -> bool:
    """Whether the installer must run. Refuses changed inputs once a node has booted."""
    if saved.is_installed:
        return False
    has_new_inputs = saved.inputs_digest != _digest(request)
    # mastersSchedulable follows from the list of nodes, so this covers it too.
    has_new_nodes = saved.node_addresses != _addresses(request["lab"])
    if not has_begun:
        return has_new_inputs or has_new_nodes or now - saved.generated_at >= _FRESH_SECONDS
    if has_new_nodes and request["lab"]["installer"] == "agent":
        what = "another list of nodes, which the agent installer waits for"
    elif has_new_inputs and not saved.is_bootstrapped:
        what = "another version, pull secret, proxy, trust bundle, mirror, key or manifest"
    else:
        return False
    raise Failure(
        f"Nodes have already booted with {what}. "
        "Revert that change, or run okd-infra reinstall to start again with the new settings."
    )


def _digest(request: Prepare) -> str:
    return digest([request["version"], request["inputs"]])


def _addresses(lab: Lab) -> dict[str, str]:
    return {node["name"]: node["ip"] for node in lab["nodes"]}


def _prepare_install(request: Prepare) -> dict[str, str]:
    lab = request["lab"]
    generate(request)
    if lab["boot"] == "iso":
        return {node["name"]: installer.AGENT_ISO for node in lab["nodes"]}
    if lab["installer"] == "agent":
        for file in (paths.INSTALL / "boot-artifacts").iterdir():
            offers.publish(file, offers.AGENT / file.name)
        for node in lab["nodes"]:
            offers.offer(node, offers.AGENT / "agent.x86_64.ipxe")
        return {}
    coreos.publish(coreos.installers_stream(), request)
    is_bootstrapped = state.load().is_bootstrapped
    for role in ("master", "worker") if is_bootstrapped else ("master", "worker", "bootstrap"):
        offers.publish(paths.INSTALL / f"{role}.ign", offers.IGNITION / f"{role}.ign")
    for node in offers.installable(lab, joined=(), is_bootstrapped=is_bootstrapped):
        offers.offer(node, offers.node_script(node))
    return {}


def _prepare_joining(request: Prepare) -> dict[str, str]:
    lab = request["lab"]
    new = offers.installable(lab, owned_nodes.known_names(lab), is_bootstrapped=True)
    delete(paths.ISOS)
    if new and lab["boot"] == "iso":
        return joining.make_isos(request, new)
    if new:
        joining.offer(request, new)
    return {}


def _verify_served(lab: Lab) -> None:
    scripts = list(offers.OFFERS.glob("*.ipxe"))
    folders = (offers.IGNITION, offers.COREOS, offers.AGENT)
    if scripts or any(paths.ISOS.glob("*.iso")):
        for file in (*scripts, *(file for folder in folders for file in folder.glob("*"))):
            _verify(f"{lab['boot_url']}/{file.relative_to(paths.WEB)}", file)


def _verify(url: str, file: Path) -> None:
    try:
        with downloads.open_url(url, downloads.DIRECT) as served, file.open("rb") as stored:
            chunks = iter(lambda: stored.read(1024**2), b"")
            if any(served.read(len(chunk)) != chunk for chunk in chunks) or served.read(1):
                raise Failure(f"{url} serves something other than {file}.")
    except (OSError, http.client.HTTPException) as error:
        raise Failure(f"Nodes could not fetch {url}: {error}. See okd-infra doctor.") from None
