"""Turns a plan into files and requests. Nothing here opens a socket or reads a clock."""

from okd_infra.plan import Plan
from okd_infra.render import helper, installer, load_balancer, records
from okd_infra.render.credentials import Credentials
from okd_infra.render.files import File

__all__ = ["File", "everything"]


def everything(plan: Plan) -> dict[str, File]:
    """What `okd-infra render` writes, by relative path, with placeholders for secrets."""
    credentials = Credentials.placeholders(plan)
    rendered = {f"install/{file.path}": file for file in installer.files(plan, credentials)}
    for machine in plan.helpers:
        for part in helper.parts(plan, machine, credentials):
            rendered |= {machine.name + file.path: file for file in part.files}
    external: dict[str, str] = {}
    if plan.settings.dns.mode == "external":
        external |= {
            f"external/{origin}.zone": text for origin, text in records.zones(plan).items()
        }
    if plan.entry_mode == "external":
        external["external/haproxy.cfg"] = load_balancer.for_external_load_balancer(plan)
    return rendered | {path: File(path, text) for path, text in external.items()}
