"""Builds the request for the phase CONFIGURE. Its tasks are in the helper's program."""

from pathlib import PurePosixPath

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


def lines_to_show(plan: Plan, machine: Machine) -> str:
    """Every line of the HAProxy and DNS files after its file's name, with placeholders for secrets.

    They are one text, because Pulumi's diff prints an unchanged property in full.
    """
    parts = helper.parts(plan, machine, Credentials.placeholders(plan))
    shown = (part for part in parts if part.service.name in _SHOWN_SERVICES)
    files = (file for part in shown for file in part.files if not file.path.startswith(UNITS))
    return "".join(
        f"{PurePosixPath(file.path).name} | {line}\n"
        for file in files
        for line in file.content.splitlines()
    )
