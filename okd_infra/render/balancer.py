"""HAProxy, and keepalived for the address that two helpers share."""

from collections.abc import Iterator

from okd_infra.distros import Distro
from okd_infra.plan import Machine, Plan
from okd_infra.render.files import File, Part, Service, template

_PORTS = (6443, 22623, 80, 443, 9000)


def parts(plan: Plan, helper: Machine, distro: Distro) -> Iterator[Part]:
    if plan.entry_mode != "helper":
        return
    yield Part(
        Service("haproxy", "haproxy", listens=(9000,), opens=tuple(f"{p}/tcp" for p in _PORTS)),
        (File("/etc/haproxy/haproxy.cfg", haproxy(plan), checker=("haproxy", "-c", "-f")),),
        distro.packages["balancer"],
    )


def haproxy(plan: Plan) -> str:
    return template("haproxy.cfg", plan=plan)
