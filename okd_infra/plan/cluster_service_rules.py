"""Checks the settings of storage, certificates and published names."""

from collections.abc import Iterator
from pathlib import PurePosixPath

from okd_infra.config import cluster_values, dns_providers
from okd_infra.config.models import Settings
from okd_infra.errors import Problem, set_command
from okd_infra.onhelper import paths
from okd_infra.plan import Plan

_HELPER_PORTS = 22, 53, 80, 443, 2049, 5000, 5001, 6443, 8080, 9000, 22623
_NFS_OPTIONS = (
    *("nfsvers", "vers", "hard", "soft", "intr", "nolock", "rsize", "wsize", "timeo", "retrans"),
    *("nconnect", "proto", "tcp", "udp", "port", "sec", "noac", "actimeo", "noresvport"),
)
_STAGING = "//acme-staging-v02.api.letsencrypt.org"


def storage(plan: Plan) -> Iterator[Problem]:
    classes = plan.settings.storage
    for name, each in classes.items():
        if bool(each.proxmox) == bool(each.nfs):
            key = f"storage.{name}"
            yield Problem(key, "needs one of proxmox and nfs", "set one", rests_on=(f"{key}.nfs",))
        if each.shared and not each.proxmox:
            key = f"storage.{name}"
            message = "has no use without proxmox"
            yield Problem(f"{key}.shared", message, "remove it", rests_on=(f"{key}.proxmox",))
        for option in each.mount_options if each.proxmox else ():
            if option.partition("=")[0] in _NFS_OPTIONS:
                message = f"{option} is an NFS option, so this class's ext4 volumes would not mount"
                yield Problem(f"storage.{name}.mountOptions", message, f"remove {option}")
    if others := [name for name, each in classes.items() if each.default][1:]:
        yield Problem(
            f"storage.{others[0]}.default", "only one class can be the default", "remove it"
        )


def backup_export(plan: Plan) -> Iterator[Problem]:
    """Keeps backups, which hold every secret, out of an export that the nodes can mount."""
    settings = plan.settings
    if not (settings.backup and (target := settings.backup.to)):
        return
    mounted = {f"storage.{name}.nfs": each.nfs for name, each in settings.storage.items()}
    if settings.finish.nfs:
        helper = plan.helpers[0]
        server = helper.fqdn if _is_same_server(target, helper.fqdn) else helper.ip
        mounted["finish.nfs"] = f"{server}:{paths.VOLUMES}"
    for key, export in mounted.items():
        if export and _is_same_server(target, export) and _folders_overlap(target, export):
            yield Problem(
                "backup.to",
                f"{target} overlaps {export} of {key}, where the nodes could read the backups",
                "use an export of its own, which only the helper may mount",
                rests_on=(key,),
            )


def _is_same_server(one: str, other: str) -> bool:
    """Whether two names mean one server, also if one is short, as nas and nas.lab.example."""
    short, full = sorted((export.partition(":")[0] for export in (one, other)), key=len)
    return f"{full}.".startswith(f"{short}.")


def _folders_overlap(one: str, other: str) -> bool:
    a, b = (PurePosixPath(export.partition(":")[2].lstrip("/")) for export in (one, other))
    return a.is_relative_to(b) or b.is_relative_to(a)


def certificates(plan: Plan) -> Iterator[Problem]:
    if not (given := plan.settings.certificates):
        return
    for_acme = {
        "email": "email",
        "dns_provider": "dnsProvider",
        "server": "server",
        "resolvers": "resolvers",
    }
    for name, key in for_acme.items():
        if given.mode != "acme" and name in given.model_fields_set:
            yield Problem(f"certificates.{key}", f"has no use in mode {given.mode}", "remove it")
        elif given.mode == "acme" and getattr(given, name) is None:
            yield Problem(f"certificates.{key}", "mode acme needs it", "see docs/certificates.md")
    is_private_zone = plan.zone.rpartition(".")[2] in ("internal", "local", "lan", "home", "arpa")
    if given.mode == "acme" and is_private_zone and "server" not in given.model_fields_set:
        message = f"acme needs a public domain, and {plan.zone} is private"
        yield Problem("certificates.mode", message, "use mode: private")


def acme(plan: Plan) -> Iterator[Problem]:
    """Checks the ACME settings. An installed cluster gets only warnings, to block no recovery."""
    if not ((given := plan.settings.certificates) and given.mode == "acme"):
        return
    is_installed = plan.history.is_installed
    if (name := given.dns_provider) and name not in dns_providers.CODES:
        meant = dns_providers.guess_code(name)
        fix = f"did you mean {meant}?" if meant else "see docs/certificates.md"
        message = f"{name} is not a DNS provider that lego can use unattended"
        yield Problem("certificates.dnsProvider", message, fix, is_warning=is_installed)
    if _STAGING in given.server and not plan.settings.cluster.trust_bundle:
        yield Problem(
            "certificates.server",
            f"{given.server} has a root that the cluster does not trust, so logins would fail",
            "remove it, or put the staging roots in cluster.trustBundle before the install",
            is_warning=is_installed,
            rests_on=("cluster.trustBundle",),
        )


def acme_credentials(plan: Plan, written: object) -> Iterator[Problem]:
    """Checks acmeCredentials, as it was `written`. No message shows a value."""
    for name, what in cluster_values.shell_syntax(written) if isinstance(written, str) else ():
        yield Problem(
            "acmeCredentials",
            f"{name} has {what}, which lego would get as it is written",
            f"write only the value of {name}, or put it in single quotes, and run: "
            + set_command("acmeCredentials", secret=True),
            is_warning=plan.history.is_installed,
        )


def publishing(plan: Plan) -> Iterator[Problem]:
    if not (given := plan.settings.publish):
        return
    for name in given.domains:
        first, _, rest = name.partition(".")
        is_system_route = rest == f"apps.{plan.zone}" and "openshift" in first
        if is_system_route or (rest == plan.zone and first in ("api", "api-int")):
            message = f"{name} is one of the cluster's own names, which are never published"
            yield Problem("publish.domains", message, "remove it, and use okd-infra tunnel")
    for key, port in {"httpPort": given.http_port, "httpsPort": given.https_port}.items():
        if port in _HELPER_PORTS or (key == "httpsPort" and port == given.http_port):
            yield Problem(f"publish.{key}", f"the helper uses {port} already", "choose another")
    if plan.settings.certificate_mode not in ("acme", "given"):
        message = "its names get a certificate that no browser trusts"
        fix = "set certificates.mode to acme or given, unless a proxy in front terminates TLS"
        yield Problem("publish", message, fix, is_warning=True, rests_on=("certificates",))


def own_records(plan: Plan) -> Iterator[Problem]:
    records, taken = plan.settings.dns.records, {record.name for record in plan.dns_records}
    if records and plan.settings.dns.mode == "external":
        yield Problem("dns.records", "has no use in mode external", "put them in your own DNS")
    for name in records:
        covers_zone = name.startswith("*") and f".{plan.zone}".endswith(name[1:])
        if name in taken or covers_zone:
            message = "would hide the cluster's names" if covers_zone else "is already in use"
            yield Problem(f"dns.records.{name}", message, "remove it")


def needed_secrets(settings: Settings) -> dict[str, str]:
    """The secrets that these settings need, each with the end of the command that sets it."""
    mode = settings.certificate_mode
    ldap, oidc = (settings.login.ldap, settings.login.oidc) if settings.login else (None, None)
    needed = {
        "acmeCredentials": (mode == "acme", " < FILE_OF_NAME=VALUE_LINES"),
        "tlsCertificate": (mode == "given", " < FULL_CHAIN_FILE"),
        "tlsKey": (mode == "given", " < KEY_FILE"),
        "ldapBindPassword": (ldap and ldap.bind_dn, ""),
        "oidcClientSecret": (oidc, ""),
        "alertsWebhook": (settings.alerts, ""),
    }
    return {key: source for key, (is_needed, source) in needed.items() if is_needed}


RULES = storage, backup_export, certificates, acme, publishing, own_records
