"""Converts a plan to its stored form, and back to the plan of what is deployed."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

from okd_infra.config.models import Settings
from okd_infra.config.parsing import parse
from okd_infra.plan import History, Plan, derive
from okd_infra.state import facts


@dataclass(frozen=True)
class StoredPlan:
    """A plan as the record and the steps' inputs store it. Later releases must read it."""

    settings: dict[str, Any]  # spelt as in a stack file
    history: History

    @classmethod
    def of(cls, plan: Plan) -> "StoredPlan":
        """Stores a plan with its choices as history, so that a second run stores the same value."""
        history = History(
            hosts={machine.name: machine.host for machine in plan.machines},
            bootstrap_retired=plan.bootstrap is None,
            masters_schedulable=plan.masters_schedulable,
            helper_disk_gib=plan.helpers[0].disk_gib,
            routers=[node.name for node in plan.ingress_backends],
            installs=plan.history.installs,
            nic_offsets=derive.nic_offsets(plan.settings, plan.history),
            moved={str(vm.vm_id): vm.moved_to for vm in plan.vms if vm.moved_to},
            origins=facts.origins(plan),
        )
        return cls(as_written(plan.settings), history)

    @classmethod
    def parse(cls, saved: dict[str, Any]) -> "StoredPlan":
        return cls(saved["settings"], History(**saved["history"]))


def as_written(settings: Settings) -> dict[str, Any]:
    return settings.model_dump(mode="json", by_alias=True, exclude_defaults=True)


def resolve(
    applied: StoredPlan, begun: StoredPlan | None = None, made: Collection[str] = ()
) -> Plan:
    """Rebuilds the deployed plan from `applied`.

    `begun` is the plan of a later update that did not finish. Its machines are added if their
    addresses are in `made`.
    """
    # No rule is checked: an older release may have applied values that are refused today.
    settings, _, _ = parse(Settings, applied.settings)
    plan = Plan(settings, history=applied.history)
    if not begun:
        return plan
    known = {machine.ip for machine in plan.machines}
    later = [m for m in resolve(begun).machines if str(m.ip) in made and m.ip not in known]
    return replace(plan, latecomers=tuple(later))
