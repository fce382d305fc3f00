"""Builds the timer that installs a helper's security updates."""

from collections.abc import Iterator
from dataclasses import replace

from okd_infra.distros import Distro
from okd_infra.onhelper import paths, protocol
from okd_infra.plan import Machine, Plan
from okd_infra.render import facts, timers
from okd_infra.render.credentials import Credentials
from okd_infra.render.files import File, Part, Service, template

_TIMES = "03:00", "03:30"  # two helpers take turns


def parts(plan: Plan, helper: Machine, credentials: Credentials, distro: Distro) -> Iterator[Part]:
    settings = plan.settings.helper
    is_on = settings.security_updates
    if is_on is None:
        is_on = not settings.existing
    if distro.package_manager == "apt" and (is_on or not settings.existing):
        # The image's own daily run would restart the daemons, and ignore our lock and the proxy.
        file = File("/etc/apt/apt.conf.d/99okd-infra", template("apt.conf"))
        yield Part(Service("apt"), (file,))
    if not is_on:
        return
    shared = str(plan.shared_address) if plan.shared_address else None
    addresses = ["127.0.0.1", str(helper.ip), *([shared] if shared else [])]
    request = protocol.SecurityUpdates(
        package_manager=distro.package_manager,
        packages=[],
        mirror=settings.package_mirror,
        repositories=dict(distro.repositories),
        daemons=[],
        web=_internet_access(plan, credentials),
        dns_addresses=addresses if plan.settings.dns.mode == "helper" else [],
        shared_address=shared,
    )
    time = _TIMES[plan.helpers.index(helper)]
    part = timers.timer(protocol.SECURITY_UPDATES, request, "Install security updates", time)
    forget = "rm", "-f", f"{paths.NOTES}/{protocol.SECURITY_UPDATES_NOTE}.json"
    service = replace(part.service, after_removal=(*part.service.after_removal, forget))
    yield replace(part, service=service)


def _internet_access(plan: Plan, credentials: Credentials) -> protocol.InternetAccess:
    """Takes the proxy from `credentials`, so that `okd-infra render` writes no login."""
    environment = facts.internet_access(plan)["proxy_environment"]
    if proxy := credentials.proxy:
        given = {"http_proxy": proxy.http, "https_proxy": proxy.https}
        environment |= {name: url for name, url in given.items() if url}
    # The package managers use the system's CAs, which include cluster.trustBundle.
    return protocol.InternetAccess(proxy_environment=environment, trust_bundle=None)
