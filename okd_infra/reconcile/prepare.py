"""The phase PREPARE, which creates everything that a blank node boots from."""

from functools import partial
from typing import Any, TypedDict

from okd_infra.hypervisors import isos
from okd_infra.onhelper import protocol
from okd_infra.onhelper.tasks import Journal, Task
from okd_infra.plan import Plan
from okd_infra.reconcile import nics
from okd_infra.reconcile.helper_link import HelperLink
from okd_infra.reconcile.session import Session, connected
from okd_infra.remote.access import Access
from okd_infra.render import downloads, nodes, requests
from okd_infra.render.credentials import Credentials

BOOT_FILES, UPLOAD_ISOS = "preparing Ignition and boot files", "uploading ISOs"


class Request(TypedDict):
    downloads: protocol.Download
    boot_files: protocol.Prepare
    nics: dict[str, Any]


class UploadedIsos(TypedDict):
    made_from: protocol.Prepared
    update_id: str  # of the update that uploaded them
    volumes: dict[str, str]  # by node


def request(plan: Plan, credentials: Credentials) -> Request:
    return Request(
        downloads=downloads.request(plan),
        boot_files=requests.prepare(plan, credentials),
        nics=nodes.nics(plan),
    )


def run(session: Session, request: Request) -> object:
    with connected(session) as (access, helper):
        journal = helper.journal("prepare")
        journal.run(tasks(request, access, helper, journal, session["update_id"]))
    return {
        "journal": journal.entries,
        "token": journal.result_of(BOOT_FILES)["token"],
        "isos": journal.result_of(UPLOAD_ISOS),
    }


def tasks(
    request: Request, access: Access, helper: HelperLink, journal: Journal, update_id: str
) -> list[Task]:
    found = [
        helper.task("downloading the release", protocol.DOWNLOAD, request["downloads"]),
        helper.task(BOOT_FILES, protocol.PREPARE, request["boot_files"]),
    ]
    if access.plan.settings.cluster.boot == "iso":
        found.append(Task(UPLOAD_ISOS, partial(_upload_isos, access, journal, update_id)))
    if wanted := request["nics"]:
        # Before the VMs change. A new NIC without a profile would get the node's own address.
        write = partial(nics.write_profiles, helper.shell, wanted)
        found.append(Task("writing NIC profiles", write, wanted))
    return found


def _upload_isos(access: Access, journal: Journal, update_id: str) -> UploadedIsos:
    """Uploads the ISOs only if they were rebuilt, as nodes may be booting from the old ones."""
    prepared: protocol.Prepared = journal.result_of(BOOT_FILES)
    uploaded: UploadedIsos | None = journal.result_of(UPLOAD_ISOS)
    if uploaded and uploaded["made_from"] == prepared:
        return uploaded
    volumes = isos.upload(access, prepared["isos"])
    return UploadedIsos(made_from=prepared, update_id=update_id, volumes=volumes)
