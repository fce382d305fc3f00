"""Chooses the --target URNs for an update that an okd-infra command runs, from its preview.

Only one Cluster's resources are targeted. Pulumi deletes a target that the program does not
register. So a wildcard would delete whatever an edit has taken out of the program, the whole
Cluster included.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from okd_infra.engine.state_file import is_vm, name_of
from okd_infra.errors import UserError

Step = Mapping[str, Any]  # of `pulumi preview --json --show-sames`
# The preview's targets. The second matches the only resource of a Cluster that is not its child.
PATTERNS = "**okd-infra:index:Cluster**", "**command:local:Command::okd-*-lifetime"
# A pattern that matches no resource. With no --target, Pulumi would update every resource.
NOTHING = "no-resource-*"
_DELETIONS = "delete", "discard"


def of_cluster(
    steps: Sequence[Step],
    cluster_urn: str,
    *,
    replaced: str | None = None,
    deletes_nodes: bool = False,
) -> list[str]:
    """Returns the URNs to target. Raises if the update would delete a VM without consent.

    Consent covers the VM of the component `replaced` and, with `deletes_nodes`, every node's.
    """
    name = name_of({"urn": cluster_urn})
    if not any(step["urn"] == cluster_urn and step["op"] == "same" for step in steps):
        raise cluster_is_missing(name)
    own = _steps_of_cluster(steps, cluster_urn)
    for step in own:
        old = step.get("oldState") or {}
        has_consent = old.get("parent") == replaced or (
            deletes_nodes and ":OkdNode$" in step["urn"]
        )
        is_lost = step["op"] == "replace" or (deletes_nodes and step["op"] == "delete")
        if is_lost and is_vm(old) and not has_consent:
            raise UserError(
                f"a pending edit would {step['op']} {name_of(dict(step))}\n"
                "  revert that edit, and run this command again"
            )
    kept = (s for s in own if deletes_nodes or s["op"] not in _DELETIONS or _is_only_forgotten(s))
    return list(dict.fromkeys(step["urn"] for step in kept))


def _is_only_forgotten(step: Step) -> bool:
    """Whether this deletes a command that has nothing to undo, as those of earlier releases.

    It must be a target. Otherwise the update fails at its end, as the command is a target's child.
    """
    old = step["oldState"]
    return old["type"].startswith("command:") and "delete" not in old.get("inputs", {})


def without_steps(urns: Sequence[str], cluster_urn: str, steps: Collection[str]) -> list[str]:
    """Leaves out the Cluster's steps with these names, such as `helper-check`."""
    names = {f"{name_of({'urn': cluster_urn})}-{step}" for step in steps}
    return [urn for urn in urns if name_of({"urn": urn}) not in names]


def cluster_is_missing(name: str) -> UserError:
    return UserError(
        f'the program no longer has the Cluster "{name}" as it is deployed\n'
        "  give it that name and parent again, and run this command again"
    )


def _steps_of_cluster(steps: Sequence[Step], cluster_urn: str) -> list[Step]:
    states = {step["urn"]: step.get("newState") or step["oldState"] for step in steps}

    def is_own(urn: str | None) -> bool:
        return urn is not None and (urn == cluster_urn or is_own(states.get(urn, {}).get("parent")))

    def is_own_lifetime(urn: str) -> bool:
        return urn.endswith("-lifetime") and any(map(is_own, states[urn].get("dependencies", [])))

    return [step for step in steps if is_own(step["urn"]) or is_own_lifetime(step["urn"])]
