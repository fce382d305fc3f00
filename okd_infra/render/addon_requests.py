"""Builds the request that applies a cluster's add-ons, certificates and logins."""

from okd_infra.config.models import Secrets
from okd_infra.distros import DISTROS
from okd_infra.onhelper import protocol
from okd_infra.plan import Plan
from okd_infra.render import addons, facts, serving, tools
from okd_infra.render.addons import gitops, login


def request(plan: Plan, secrets: Secrets, seed: str) -> protocol.ApplyAddons:
    """Builds the request. `seed` is the seed of the private CA."""
    wanted: protocol.ApplyAddons = {
        **removal(plan),
        "addons": addons.every(plan, secrets),
        "certificates": serving.request(plan, secrets, seed),
        "login": login.request(plan, secrets),
    }
    if any(addon["kustomization"] for addon in wanted["addons"]):
        wanted["git"] = _git(plan)
    if argo := gitops.request(plan):
        wanted["argo"] = argo
    if plan.settings.cluster.offline:
        wanted["is_offline"] = True
    return wanted


def removal(plan: Plan) -> protocol.ApplyAddons:
    """Builds a request with no add-ons, which removes all of them."""
    lab = facts.control_plane_lab(plan)
    web, helm = facts.internet_access(plan), tools.HELM.request(plan)
    return protocol.ApplyAddons(
        lab=lab, web=web, helm=helm, addons=[], certificates=None, login=None
    )


def _git(plan: Plan) -> protocol.Packages:
    distro = DISTROS[plan.settings.helper.os]
    return protocol.Packages(
        package_manager=distro.package_manager,
        packages=list(distro.packages["git"]),
        mirror=plan.settings.helper.package_mirror,
        repositories=dict(distro.repositories),
        daemons=[],
        web=facts.internet_access(plan),
    )
