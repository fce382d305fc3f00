"""Configures HAProxy, and keepalived for the address that two helpers share."""

from collections.abc import Iterator
from importlib import resources

from okd_infra.distros import Distro
from okd_infra.onhelper import paths
from okd_infra.onhelper.protocol import HAPROXY_STATUS_PORT
from okd_infra.plan import Machine, Plan
from okd_infra.render import certificates
from okd_infra.render.credentials import Credentials
from okd_infra.render.files import UNITS, File, Part, Service, template

_PORTS = (6443, 22623, 80, 443, HAPROXY_STATUS_PORT)


def parts(plan: Plan, helper: Machine, credentials: Credentials, distro: Distro) -> Iterator[Part]:
    balances, publish = plan.entry_mode == "helper", plan.settings.publish
    if not (balances or publish):
        return
    ports = list(_PORTS) if balances else []
    if publish:
        ports += [publish.http_port, publish.https_port]
    text = template(
        "haproxy.cfg", plan=plan, balances=balances, publish=publish, certificates=paths.PUBLISHED
    )
    opens = tuple(f"{port}/tcp" for port in ports)
    yield Part(
        Service("haproxy", "haproxy", listens=(HAPROXY_STATUS_PORT,), opens=opens),
        (
            File("/etc/haproxy/haproxy.cfg", text, checker=("haproxy", "-c", "-f")),
            *([_initial_certificate(plan, credentials)] if publish else []),
        ),
        distro.packages["balancer"],
    )
    if plan.shared_address:
        yield _keepalived(plan, helper, distro)
        yield _watchdog()


def for_external_load_balancer(plan: Plan) -> str:
    return template("haproxy.cfg", plan=plan, balances=True, publish=None)


def _initial_certificate(plan: Plan, credentials: Credentials) -> File:
    """The certificate with which HAProxy starts for `publish`, until one is issued."""
    pem = certificates.derive(plan, credentials).server
    return File(f"{paths.PUBLISHED}/stopgap.pem", pem, 0o600)


def _watchdog() -> Part:
    unit, script = "okd-infra-watchdog", f"{paths.LIBRARY}/watchdog.py"
    source = resources.files("okd_infra.onhelper").joinpath("standalone/watchdog.py").read_text()
    text = template("watchdog.service", script=script)
    return Part(
        Service("watchdog", unit),
        (
            File(script, source, needs_restart=True),
            File(f"{UNITS}/{unit}.service", text, needs_restart=True),
        ),
    )


def _keepalived(plan: Plan, helper: Machine, distro: Distro) -> Part:
    text = template("keepalived.conf", plan=plan, helper=helper)
    return Part(
        Service("keepalived", "keepalived", opens=("vrrp",)),
        (
            File("/etc/keepalived/keepalived.conf", text, checker=("keepalived", "-t", "-f")),
            File(f"{UNITS}/keepalived.service.d/okd-infra.conf", template("keepalived.service")),
            File(f"{UNITS}/haproxy.service.d/okd-infra.conf", template("haproxy.service")),
            File("/etc/systemd/network/70-okd-infra.link", template("eth0.link", helper=helper)),
        ),
        distro.packages["failover"],
    )
