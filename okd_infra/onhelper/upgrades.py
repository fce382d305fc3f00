"""Decides from a cluster's own objects whether it can be upgraded to a release."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from . import machine_configs, readiness
from .protocol import ClusterView

_LAST_OF_4, _FIRST_OF_5 = (4, 22), (5, 0)
_OKD_WITHOUT_RUNC = (4, 20)
_CRIO_CONFIG = "/etc/crio/"


class Refusal(NamedTuple):
    text: str
    is_final: bool  # if not, the operator retries, and the registry may answer then
    is_unverified: bool = False  # no trusted key has signed the image


def order(version: str) -> tuple[list[int], bool, list[int]]:
    """The sort key of a version. A candidate (4.21.0-okd-scos.ec.9) precedes its release."""
    numbers = [int(number) for number in re.findall("[0-9]+", version)]
    return numbers[:3], not is_candidate(version), numbers[3:]


def is_candidate(version: str) -> bool:
    return bool(re.search(r"\b[er]c\.", version))


def is_okd(version: str) -> bool:
    return "okd" in version


def minor(version: str) -> tuple[int, int]:
    first, second, _ = order(version)[0]
    return first, second


def minor_before(release: tuple[int, int]) -> tuple[int, int]:
    return _LAST_OF_4 if release == _FIRST_OF_5 else (release[0], release[1] - 1)


def wrong_step(running: str, wanted: str) -> str | None:
    """Why this upgrade is not allowed, with the fix. The cluster would let any 4.x go to 5.0."""
    if order(wanted) < order(running):
        return f"a cluster cannot go back to an older release\n  set cluster.version to {running}"
    if minor(running) in (minor(wanted), minor_before(minor(wanted))):
        return None
    major, running_minor = minor(running)
    following = "5.0" if (major, running_minor) == _LAST_OF_4 else f"{major}.{running_minor + 1}"
    return f"that skips a minor release\n  upgrade to a release of {following} first"


def not_upgradeable(cluster_version: Any, wanted: str) -> str | None:
    """Why the cluster refuses this minor release unless it is forced. None if it does not."""
    upgradeable = condition(cluster_version, "Upgradeable")
    is_minor = minor(wanted) != minor(desired(cluster_version))
    if is_minor and upgradeable.get("status") == "False":
        return f"the cluster is not Upgradeable: {one_line(upgradeable)}"
    return None


def health_obstacles(cluster: ClusterView) -> Iterator[str]:
    faults = {f"node {name}": text for name, text in cluster.nodes.items() if text}
    for name, text in (faults | readiness.unhealthy(cluster)).items():
        yield f"{name} is {text}"


def budget_obstacles(budgets: list[Any], control_plane_size: int) -> Iterator[str]:
    if control_plane_size == 1:  # the machine config operator then drains no node at all
        return
    for budget in budgets:
        status = budget.get("status", {})
        if status.get("expectedPods") and not status.get("disruptionsAllowed"):
            name = "{namespace}/{name}".format_map(budget["metadata"])
            yield f"the disruption budget {name} allows no eviction, and may block a drain"


def loses_runc(completed: str, wanted: str) -> bool:
    return is_okd(wanted) and minor(completed) < _OKD_WITHOUT_RUNC <= minor(wanted)


def runc_blockers(machine_configs: list[Any]) -> Iterator[str]:
    """Names the objects that pin runc, as 4.17 did in every cluster. CRI-O fails without runc."""
    for config in machine_configs:
        metadata = config["metadata"]
        if metadata["name"].startswith("rendered-") or not _pins_runc(config):
            continue
        # The operator would recreate a deleted MachineConfig from its ContainerRuntimeConfig.
        owner = next(iter(metadata.get("ownerReferences", ())), {"kind": "MachineConfig"})
        source = f"{owner['kind'].lower()} {owner.get('name', metadata['name'])}"
        yield (
            f"the {source} pins the container runtime runc, which OKD lacks from 4.20 on; "
            f"change to crun, which reboots its nodes in turn: okd-infra oc delete {source}"
        )


def _pins_runc(config: Any) -> bool:
    files = ((config["spec"].get("config") or {}).get("storage") or {}).get("files") or ()
    contents = (file.get("contents", {}) for file in files if file["path"].startswith(_CRIO_CONFIG))
    pin = r"""^\s*default_runtime\s*=\s*["']runc["']"""
    return any(re.search(pin, machine_configs.text_of(each), re.M) for each in contents)


def refusal(cluster_version: Any, image: str, *, is_forced: bool) -> Refusal | None:
    """The cluster's refusal of this image, if any. For a forced request, it is never final."""
    accepted = condition(cluster_version, "ReleaseAccepted")
    message = one_line(accepted)
    if accepted.get("status") != "False" or image not in message:
        return None
    is_unverified = "cannot be verified" in message and not is_forced
    fails_precondition = "Precondition" in message and not is_forced
    return Refusal(message, is_unverified or fails_precondition, is_unverified)


def desired(cluster_version: Any) -> str:
    """The release that the cluster runs, or is being upgraded to."""
    return str(cluster_version["status"]["desired"]["version"])


def condition(cluster_version: Any, kind: str) -> dict[str, str]:
    conditions = cluster_version["status"].get("conditions") or ()
    return next((entry for entry in conditions if entry["type"] == kind), {})


def one_line(entry: dict[str, str]) -> str:
    return " ".join(entry.get("message", "").split())
