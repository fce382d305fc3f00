"""Checks the user's add-ons."""

from collections.abc import Iterator, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any

from okd_infra.errors import Problem, did_you_mean, set_command
from okd_infra.onhelper.placeholders import secrets_named_in
from okd_infra.plan import Plan

# The names of the add-ons that other settings expand to.
PRESETS = (
    *("capabilities", "certificates", "gitops", "login", "okderators"),
    *("proxmox-storage", "nfs-storage"),
)
_LONGEST_NAME = 53  # of a Helm release


def addons(plan: Plan) -> Iterator[Problem]:
    given = plan.settings.addons
    for name, addon in given.items():
        key = f"addons.{name}"
        if name in PRESETS or len(name) > _LONGEST_NAME:
            message = "is a name that okd-infra uses itself" if name in PRESETS else "is too long"
            yield Problem(key, message, f"choose another, of up to {_LONGEST_NAME} characters")
        if not (addon.operator or addon.chart or addon.manifests or addon.delete_data):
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
            fix = did_you_mean(other, given) or "use a name listed under addons"
            yield Problem(f"{key}.after", f"{other} is not an add-on", fix)
    try:
        TopologicalSorter({name: addon.after for name, addon in given.items()}).prepare()
    except CycleError as error:
        cycle = error.args[1]
        yield Problem(f"addons.{cycle[0]}.after", f"has a cycle: {', '.join(cycle)}", "remove one")


def missing_addon_secrets(plan: Plan, given: Mapping[str, Any]) -> Iterator[Problem]:
    have = given.get("addonSecrets")
    for name in plan.settings.addons:
        folder = plan.addon_folders.get(name)
        used = secrets_named_in([dict(folder.files) if folder else {}, plan.addon_values.get(name)])
        for secret in sorted(used - set(have if isinstance(have, Mapping) else ())):
            fix = f"run: {set_command('addonSecrets', secret, secret=True)}"
            yield Problem(f"addonSecrets.{secret}", f"is not set, and addons.{name} uses it", fix)
