"""Turns a stack's settings into a checked plan, for the command line and for Pulumi alike."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from okd_infra.config import given_certificate, manifests, tolerated
from okd_infra.config.models import SECRET_KEYS, Secrets, Settings
from okd_infra.config.parsing import MISSING, parse, parse_settings
from okd_infra.config.plain_text import plain_secrets
from okd_infra.config.resolvers import public_servers
from okd_infra.config.stackfile import Document
from okd_infra.config.values import ENCRYPTED
from okd_infra.errors import (
    ConfigError,
    Invalid,
    Problem,
    did_you_mean,
    lineage,
    quoted,
    set_command,
)
from okd_infra.findings import PREFLIGHT_CHECKS
from okd_infra.plan import (
    History,
    Plan,
    addon_rules,
    addressing,
    capabilities,
    cluster_service_rules,
    hardware_rules,
    installer_rules,
    login_rules,
    manifest_rules,
    mirrors,
    node_rules,
    offline_rules,
    rules,
    storage_token,
)
from okd_infra.plan.addon_inputs import with_addons

_RULES = (
    *hardware_rules.RULES,
    *rules.RULES,
    *addressing.RULES,
    *installer_rules.RULES,
    *node_rules.RULES,
    offline_rules.rules,
    addon_rules.addons,
    *cluster_service_rules.RULES,
    *login_rules.RULES,
    capabilities.rules,
)


@dataclass(frozen=True)
class Checked:
    """Settings that have passed every rule."""

    plan: Plan
    secrets: Secrets
    warnings: tuple[Problem, ...]


def load(
    document: Document,
    history: History | None = None,
    *,
    live: bool = False,
    now: datetime | None = None,
) -> Checked:
    """Checks the settings, or raises ConfigError. A `live` stack must also have its secrets.

    `now` is needed to check the dates of the user's own certificate.
    """
    if not all(problem.is_warning for problem in document.misplaced):
        # Any other problem may be only a consequence of the misplaced settings.
        raise ConfigError(document.source, document.misplaced)
    given = document.values
    settings, problems, unusable = parse_settings(given)
    secrets, secret_problems, _ = parse(
        Secrets, {k: v for k, v in given.items() if k in SECRET_KEYS and v is not ENCRYPTED}
    )
    problems += secret_problems
    unusable |= {problem.key for problem in secret_problems}
    plan = Plan(settings, {}, history or History())
    if settings.cluster.manifests:
        plan, manifest_problems = _with_manifests(plan, document.path(settings.cluster.manifests))
        problems += _distinct(manifest_problems, unusable)
    plan = replace(plan, manifests={**mirrors.tag_mirror_set(plan), **plan.manifests})
    if settings.addons:
        plan, addon_problems = with_addons(plan, document)
        problems += _distinct(addon_problems, unusable)
    findings = list(rules.machine_limit(settings)) or [
        *_duplicate_pools(given.get("workers")),
        *_unknown_checks(settings),
        *(problem for rule in _RULES for problem in rule(plan)),
        *hardware_rules.other_disks(plan, is_live=live),
        *(_missing_secrets(plan, given) if live else ()),
        *(addon_rules.missing_addon_secrets(plan, given) if live else ()),
        *storage_token.problems(
            settings, secrets, is_missing=live and not given.get("storageToken")
        ),
        *login_rules.git_credentials(
            settings, secrets, is_missing=live and not given.get("gitopsCredentials")
        ),
        *_given_certificate(plan, secrets, now),
        *cluster_service_rules.acme_credentials(plan, given.get("acmeCredentials")),
        *public_servers(settings),
        *plain_secrets(document),
        *tolerated.warnings(settings, secrets, given),
    ]
    problems += _distinct(findings, unusable)
    problems += _distinct(document.notation_problems, {p.key for p in problems if not p.is_warning})
    if document.unread_environment:
        problems = _with_unread_environment(document.unread_environment, problems)
    problems = [*document.located(problems), *document.misplaced]
    if not all(problem.is_warning for problem in problems):
        raise ConfigError(document.source, problems)
    return Checked(plan, secrets, tuple(problems))


def _with_manifests(plan: Plan, folder: Path) -> tuple[Plan, list[Problem]]:
    try:
        plan = replace(plan, manifests=manifests.read_manifests(folder))
    except Invalid as error:
        return plan, [Problem(manifests.KEY, str(error), error.fix)]
    return plan, [*manifests.skipped_files(folder), *manifest_rules.problems(plan)]


def _given_certificate(plan: Plan, secrets: Secrets, now: datetime | None) -> Iterator[Problem]:
    if plan.settings.certificate_mode == "given" and secrets.tls_certificate and secrets.tls_key:
        bundle, is_installed = plan.settings.cluster.trust_bundle, plan.history.is_installed
        given = given_certificate.read(secrets.tls_certificate, secrets.tls_key, bundle)
        if isinstance(given, Problem):
            yield given
        elif not bundle or given.trusted:  # else it is encrypted, and the preview will read it
            yield from given_certificate.problems(given, plan.zone, now, is_installed=is_installed)


def _distinct(findings: Iterable[Problem], unusable: set[str]) -> list[Problem]:
    """Keeps one finding per mistake: none caused by an unusable value, and one for a whole pool."""
    bad = {key.lower() for key in unusable}
    around_bad = {section for key in bad for section in lineage(key)}
    kept: dict[tuple[str, str], Problem] = {}
    for finding in findings:
        basis = (finding.key, *finding.rests_on)
        if all(key.lower() not in around_bad and bad.isdisjoint(lineage(key)) for key in basis):
            kept.setdefault((finding.key, finding.fix), finding)
    return list(kept.values())


def _duplicate_pools(workers: Any) -> Iterator[Problem]:
    seen: dict[str, str] = {}
    for name in map(str, workers if isinstance(workers, Mapping) else ()):
        if (other := seen.setdefault(name.strip().lower().removesuffix("."), name)) != name:
            yield Problem(
                f"workers.{quoted(name)}",
                f"is the same pool as {quoted(other)}",
                "merge or rename them",
            )


def _unknown_checks(settings: Settings) -> Iterator[Problem]:
    for index, name in enumerate(settings.preflight.skip):
        if name not in PREFLIGHT_CHECKS:
            fix = did_you_mean(name, PREFLIGHT_CHECKS) or f"use {', '.join(PREFLIGHT_CHECKS)}"
            yield Problem(f"preflight.skip[{index}]", f"{name} is not a check", fix)


def _missing_secrets(plan: Plan, given: Mapping[str, Any]) -> Iterator[Problem]:
    settings = plan.settings
    needed = dict.fromkeys(plan.hardware.secrets, "") | {"sshPrivateKey": " < PRIVATE_KEY_FILE"}
    if settings.cluster.distribution == "openshift":
        needed["pullSecret"] = " < pull-secret.txt"
    for key, source in (needed | cluster_service_rules.needed_secrets(settings)).items():
        if not given.get(key):
            yield Problem(key, "is not set", f"run: {set_command(key, secret=True)}{source}")
    passwords = given.get("adminPasswords")
    for admin in settings.finish.admins:
        if not isinstance(passwords, Mapping) or admin not in passwords:
            fix = f"run: {set_command('adminPasswords', admin, secret=True)}"
            yield Problem(f"adminPasswords.{admin}", "is not set", fix)


def _with_unread_environment(unread: Problem, problems: Iterable[Problem]) -> list[Problem]:
    """Adds the warning `unread`, and notes that the environment may have the missing settings."""
    message = "is not in the files, and the environment cannot be read offline"
    fix = "add it, unless the environment sets it"
    return [
        *(replace(p, message=message, fix=fix) if p.message == MISSING else p for p in problems),
        unread,
    ]
