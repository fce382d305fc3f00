"""Checks that no setting of a stack with cluster.offline still needs the internet."""

from collections.abc import Iterator
from urllib.parse import urlsplit

from okd_infra.errors import Problem
from okd_infra.onhelper.protocol import OFFLINE_CATALOGS
from okd_infra.plan import Plan, mirrors

KEY = "cluster.offline"


def rules(plan: Plan) -> Iterator[Problem]:
    if plan.settings.cluster.offline:
        yield from _errors(plan)
        yield from _warnings(plan)


def _errors(plan: Plan) -> Iterator[Problem]:
    settings = plan.settings
    if not settings.cluster.download_mirror:
        fix = "set it to a web server that has the folder of okd-infra mirror --out DIR"
        yield _problem("cluster.downloadMirror", f"is not set, and {KEY} needs it", fix)
    if settings.helper.image_cache:
        message = f"pulls from {mirrors.RELEASE_REGISTRY}, which {KEY} rules out"
        yield _problem("helper.imageCache", message, "remove it")
    if OFFLINE_CATALOGS in settings.addons:
        message = f"is a name that {KEY} uses itself"
        yield _problem(f"addons.{OFFLINE_CATALOGS}", message, "choose another")
    for name, addon in settings.addons.items():
        is_exact = not addon.chart or addon.version or addon.chart.endswith(".tgz")
        if not (is_exact or mirrors.is_on_site(plan, addon.chart or "")):
            message = "is not set, and the mirror holds a chart by its version"
            yield _problem(f"addons.{name}.version", message, "set it")


def _warnings(plan: Plan) -> Iterator[Problem]:
    settings, certificates = plan.settings, plan.settings.certificates
    if not (
        settings.helper.package_mirror or settings.helper.existing or settings.helper.image_url
    ):
        message = "is not set, so the helper looks for its packages on the internet"
        fix = "set it to a mirror of the helper's distribution"
        yield _problem("helper.packageMirror", message, fix, is_warning=True)
    if not settings.network.ntp_servers:
        message = "is not set, so offline the cluster has only the helper's own clock"
        yield _problem("network.ntpServers", message, "name a time server", is_warning=True)
    if settings.finish.default_catalogs:
        message = "turns on catalogs that cannot be pulled, and then OLM installs no operator"
        yield _problem("finish.defaultCatalogs", message, "remove it", is_warning=True)
    if certificates and certificates.mode == "acme":
        if (urlsplit(certificates.server).hostname or "").endswith(".letsencrypt.org"):
            message = "is Let's Encrypt, which needs the internet"
            fix = "name your own ACME server, or set certificates.mode to private or given"
            yield _problem("certificates.server", message, fix, is_warning=True)
        if not certificates.resolvers:
            message = "is not set, so public DNS servers are asked for the ACME challenge"
            fix = "name your own DNS servers"
            yield _problem("certificates.resolvers", message, fix, is_warning=True)


def _problem(key: str, message: str, fix: str, *, is_warning: bool = False) -> Problem:
    return Problem(key, message, fix, is_warning=is_warning, rests_on=(KEY,))
