"""Checks cluster.capabilities, following openshift/api's config/v1 and the installer's rules."""

from collections.abc import Iterator

from okd_infra.config.models import ClusterSettings
from okd_infra.errors import Problem, did_you_mean
from okd_infra.plan import Plan

KEY = "cluster.capabilities"
# Each capability, with the N of the first baseline v4.N that includes it.
_SINCE = {
    **dict.fromkeys(("baremetal", "marketplace", "openshift-samples", "MachineAPI"), 11),
    **dict.fromkeys(("Console", "Insights", "Storage", "CSISnapshot"), 12),
    "NodeTuning": 13,
    **dict.fromkeys(("Build", "DeploymentConfig", "ImageRegistry"), 14),
    **dict.fromkeys(("OperatorLifecycleManager", "CloudCredential"), 15),
    **dict.fromkeys(("CloudControllerManager", "Ingress"), 16),
    "OperatorLifecycleManagerV1": 18,
}


ALL = frozenset(_SINCE)


def enabled(cluster: ClusterSettings) -> set[str]:
    """The cluster's capabilities, with those that its release is too old to make optional."""
    if not (given := cluster.capabilities):
        return set(ALL)
    level = {"None": 0, "vCurrent": 99}.get(given.baseline)
    level = int(given.baseline.partition(".")[2]) if level is None else level
    in_set = {
        name for name, since in _SINCE.items() if since <= level or (4, since) > cluster.release
    }
    return in_set | set(given.add)


def rules(plan: Plan) -> Iterator[Problem]:
    settings, cluster = plan.settings, plan.settings.cluster
    if not (given := cluster.capabilities):
        return
    known = [name for name, since in _SINCE.items() if (4, since) <= cluster.release]
    for name in (name for name in given.add if name not in known):
        fix = did_you_mean(name, known) or f"use {', '.join(known)}"
        yield Problem(f"{KEY}.add", f"{name} is not a capability of {cluster.version}", fix)
    if given.baseline.startswith("v4") and (4, int(given.baseline[3:])) > cluster.release:
        yield Problem(f"{KEY}.baseline", f"is newer than {cluster.version}", "use vCurrent")
    has = enabled(cluster)
    has_operators = settings.gitops or any(addon.operator for addon in settings.addons.values())
    needs = (
        ("Ingress", "the installer", True),
        ("OperatorLifecycleManager", "marketplace", "marketplace" in has),
        ("MachineAPI", "baremetal", "baremetal" in has),
        ("baremetal", "loadBalancer.mode: cluster", plan.entry_mode == "cluster"),
        ("ImageRegistry", "finish.registry", settings.finish.registry),
        ("marketplace", "finish.defaultCatalogs", settings.finish.default_catalogs is not None),
        ("marketplace", "an operator", has_operators),
    )
    for name, user, is_needed in needs:
        if is_needed and name not in has:
            yield Problem(KEY, f"lacks {name}, which {user} needs", f"list {name} under {KEY}.add")
