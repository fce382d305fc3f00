"""The add-ons of a plan: the user's own, and the presets that other settings expand to.

A preset is a function from the plan and the secrets to add-ons. To add one, list it here.
"""

from okd_infra.config.models import Secrets
from okd_infra.onhelper.protocol import Addon
from okd_infra.plan import Plan
from okd_infra.render import downloads
from okd_infra.render.addons import catalogs, gitops, login, nfs, okderators, own, proxmox, settings

_PRESETS = (
    settings.capabilities,
    settings.certificates,
    proxmox.addons,
    nfs.addons,
    login.addons,
    own.addons,
    gitops.addons,
)


def every(plan: Plan, secrets: Secrets) -> list[Addon]:
    found = as_published(plan, secrets)
    if plan.settings.cluster.offline:
        found = [*(_from_mirror(plan, addon) for addon in found), *catalogs.addons(plan, found)]
    names = {addon["name"] for addon in found}
    return [{**addon, "after": sorted(names.intersection(addon["after"]))} for addon in found]


def as_published(plan: Plan, secrets: Secrets) -> list[Addon]:
    """The add-ons, with their charts and operators where their makers publish them."""
    found = [addon for preset in _PRESETS for addon in preset(plan, secrets)]
    return [*found, *okderators.addons(plan, found)]


def _from_mirror(plan: Plan, addon: Addon) -> Addon:
    if (chart := addon["chart"]) and (archive := downloads.chart(plan, chart)):
        addon = addon | {"chart": chart | {"address": archive.url(plan)}}
    return catalogs.subscribed_to_mirror(plan, addon)
