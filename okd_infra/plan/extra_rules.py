"""Rules on add-ons, storage, certificates, published names and logins."""

from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from graphlib import CycleError, TopologicalSorter
from pathlib import PurePosixPath
from typing import Any

from okd_infra.config.models import Settings
from okd_infra.errors import Problem, set_command
from okd_infra.onhelper import paths
from okd_infra.onhelper.placeholders import secrets_named_in
from okd_infra.plan import Plan

# The names of the add-ons that other settings expand to.
PRESETS = (
    *("capabilities", "certificates", "gitops", "login", "okderators"),
    *("proxmox-storage", "nfs-storage"),
)
_LONGEST_NAME = 53  # of a Helm release
_HELPERS_PORTS = 22, 53, 80, 443, 2049, 5000, 5001, 6443, 8080, 9000, 22623


def addons(plan: Plan) -> Iterator[Problem]:
    given = plan.settings.addons
    for name, addon in given.items():
        key = f"addons.{name}"
        if name in PRESETS or len(name) > _LONGEST_NAME:
            message = "is a name that okd-infra uses itself" if name in PRESETS else "is too long"
            yield Problem(key, message, f"choose another, of up to {_LONGEST_NAME} characters")
        if not (addon.operator or addon.chart or addon.manifests):
            yield Problem(key, "has nothing to install", "add operator, chart or manifests")
        for owner, parts in {
            "operator": ("catalog", "channel"),
            "chart": ("version", "values"),
        }.items():
            for part in (p for p in parts if getattr(addon, p) and not getattr(addon, owner)):
                fix = f"add {owner}, or remove it"
                yield Problem(
                    f"{key}.{part}",
                    f"has no use without {owner}",
                    fix,
                    rests_on=(f"{key}.{owner}",),
                )
        if addon.chart and not (addon.version or addon.chart.endswith(".tgz")):
            message = "is not set, so a later update could bring any version"
            yield Problem(f"{key}.version", message, "set it", is_warning=True)
        if addon.catalog == "okderators" and plan.settings.cluster.distribution != "okd":
            yield Problem(f"{key}.catalog", "okderators is built for OKD", "remove it")
        for other in (other for other in addon.after if other not in given):
            close = get_close_matches(other, given, n=1)
            fix = f"did you mean {close[0]}?" if close else "name another of addons"
            yield Problem(f"{key}.after", f"{other} is not an add-on", fix)
    try:
        TopologicalSorter({name: addon.after for name, addon in given.items()}).prepare()
    except CycleError as error:
        circle = error.args[1]
        yield Problem(f"addons.{circle[0]}.after", f"goes round: {', '.join(circle)}", "remove one")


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
    if others := [name for name, each in classes.items() if each.default][1:]:
        yield Problem(
            f"storage.{others[0]}.default", "only one class can be the default", "remove it"
        )


def backup_export(plan: Plan) -> Iterator[Problem]:
    """A backup holds every secret of the cluster, and the nodes mount a class's export."""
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
    """Also if one has the short name, as in nas and nas.lab.example."""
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
        message = f"acme needs a public domain, and {plan.zone} is none"
        yield Problem("certificates.mode", message, "use mode: private")


def publishing(plan: Plan) -> Iterator[Problem]:
    if not (given := plan.settings.publish):
        return
    for name in given.domains:
        first, _, rest = name.partition(".")
        is_the_clusters = rest == f"apps.{plan.zone}" and "openshift" in first
        if is_the_clusters or (rest == plan.zone and first in ("api", "api-int")):
            message = f"{name} is one of the cluster's own, which are never published"
            yield Problem("publish.domains", message, "remove it, and use okd-infra tunnel")
    for key, port in {"httpPort": given.http_port, "httpsPort": given.https_port}.items():
        if port in _HELPERS_PORTS or (key == "httpsPort" and port == given.http_port):
            yield Problem(f"publish.{key}", f"the helper uses {port} already", "choose another")
    mode = plan.settings.certificates.mode if plan.settings.certificates else None
    if mode not in ("acme", "given"):
        message = "its names get a certificate that no browser trusts"
        fix = "set certificates.mode to acme or given, unless a proxy stands before it"
        yield Problem("publish", message, fix, is_warning=True, rests_on=("certificates",))


def own_records(plan: Plan) -> Iterator[Problem]:
    records, taken = plan.settings.dns.records, {record.name for record in plan.dns_records}
    if records and plan.settings.dns.mode == "external":
        yield Problem("dns.records", "has no use in mode external", "put them in your own DNS")
    for name in records:
        covers_zone = name.startswith("*") and f".{plan.zone}".endswith(name[1:])
        if name in taken or covers_zone:
            message = "would cover the cluster's own names" if covers_zone else "is a planned name"
            yield Problem(f"dns.records.{name}", message, "remove it")


def logins(plan: Plan) -> Iterator[Problem]:
    if not (given := plan.settings.login):
        return
    if not (given.ldap or given.oidc):
        yield Problem(
            "login", "has no provider", "add ldap or oidc", rests_on=("login.ldap", "login.oidc")
        )
    elif given.admin_group and not (given.oidc or (given.ldap and given.ldap.groups_dn)):
        message = "is needed, or nobody would be in login.adminGroup"
        yield Problem("login.ldap.groupsDn", message, "add it")
    if (given.admin_group or "").startswith("system:"):
        message = "is one of the cluster's own groups, which may hold everybody"
        yield Problem("login.adminGroup", message, "name a group of your provider's")


def needed_secrets(settings: Settings) -> dict[str, str]:
    """Each with what follows the command that sets it."""
    mode = settings.certificates.mode if settings.certificates else None
    ldap, oidc = (settings.login.ldap, settings.login.oidc) if settings.login else (None, None)
    needed = {
        "acmeCredentials": (mode == "acme", " < FILE_OF_NAME=VALUE_LINES"),
        "tlsCertificate": (mode == "given", " < FULL_CHAIN_FILE"),
        "tlsKey": (mode == "given", " < KEY_FILE"),
        "ldapBindPassword": (ldap and ldap.bind_dn, ""),
        "oidcClientSecret": (oidc, ""),
    }
    return {key: source for key, (is_needed, source) in needed.items() if is_needed}


def missing_addon_secrets(plan: Plan, given: Mapping[str, Any]) -> Iterator[Problem]:
    have = given.get("addonSecrets")
    for name in plan.settings.addons:
        folder = plan.addon_folders.get(name)
        used = secrets_named_in([dict(folder.files) if folder else {}, plan.addon_values.get(name)])
        for secret in sorted(used - set(have if isinstance(have, Mapping) else ())):
            fix = f"run: {set_command('addonSecrets', secret, secret=True)}"
            yield Problem(f"addonSecrets.{secret}", f"is not set, and addons.{name} uses it", fix)


RULES = addons, storage, backup_export, certificates, publishing, own_records, logins
