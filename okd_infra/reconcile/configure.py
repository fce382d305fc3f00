"""Builds the request for the phase CONFIGURE. Its tasks are in the helper's program."""

from okd_infra.onhelper import protocol
from okd_infra.plan import Machine, Plan
from okd_infra.render import helper, requests
from okd_infra.render.credentials import Credentials
from okd_infra.render.files import UNITS

_SHOWN_SERVICES = "haproxy", "dnsmasq"


def request(
    plan: Plan,
    machine: Machine,
    credentials: Credentials,
    attempt: str,
    cluster: protocol.StoreCredentials | None,
) -> protocol.Configure:
    """Builds a helper's request. Only the helper that manages the cluster gets `cluster`."""
    return protocol.Configure(
        attempt=attempt,
        packages=requests.setup(plan, machine, credentials),
        credentials=cluster,
        drains=requests.drain_removed(plan) if cluster else None,
        files=requests.files(plan, machine, credentials),
    )


def files_to_show(plan: Plan, machine: Machine) -> dict[str, str]:
    """The HAProxy and DNS files by their paths, with placeholders for secrets."""
    parts = helper.parts(plan, machine, Credentials.placeholders(plan))
    shown = (part for part in parts if part.service.name in _SHOWN_SERVICES)
    return {
        file.path: file.content
        for part in shown
        for file in part.files
        if not file.path.startswith(UNITS)
    }
