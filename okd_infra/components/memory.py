"""Saves the record among the stack's outputs."""

import asyncio
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import pulumi

from okd_infra.components.site import Site
from okd_infra.engine.steps import Step
from okd_infra.onhelper.protocol import Concluded
from okd_infra.state import facts
from okd_infra.state.record import OUTPUT_PREFIX, Record
from okd_infra.state.resolve import StoredPlan


def stamp(site: Site) -> str:
    """Stands for all that an update applies."""
    applied = asdict(StoredPlan.of(site.plan))
    return facts.digest(applied, facts.install_only(site.plan, site.public_key))


def remember(
    name: str,
    site: Site,
    earlier: Record | None,
    *,
    identity: pulumi.Output[Any],
    helper: pulumi.Output[str],
    concluded: pulumi.Output[Concluded | None],
    fitted: Sequence[Step],
    is_by_verb: bool,
) -> None:
    """Under --target, a step that is left out answers as it did last time."""
    before = kept.text() if (kept := earlier or site.past.remains) else None

    def text(known: list[Any]) -> str | None:
        identity, helper, keys, concluded, *disk_steps = known
        if concluded and concluded["stamp"] == stamp(site):
            record = Record.after_update(
                replace(site.plan, latecomers=()),
                site.public_key,
                earlier,
                keys=keys,
                identity=identity,
                helper=helper,
                attempt=site.attempt,
                about=concluded["about"],
                finished=concluded["finished"],
                names_images=site.past.names_images,
            )
            return (record.with_folders_of(earlier) if earlier and is_by_verb else record).text()
        sizes = {
            machine: [disk["size_gib"] for disk in vm["disks"]]
            for result in disk_steps
            for machine, vm in result.get("vms", {}).items()
        }
        return earlier.with_disks(sizes, site.plan.helpers[0].name).text() if earlier else before

    results = pulumi.Output.all(
        identity, helper, site.keys, concluded, *(step.result for step in fitted)
    )
    pulumi.export(OUTPUT_PREFIX + name, secret_or_else(results.apply(text), before))


def secret_or_else(value: pulumi.Output[Any], earlier: str | None) -> pulumi.Output[Any]:
    """With --continue-on-error, all that follows a failed step is unknown, and saved as null."""
    if earlier is None or pulumi.runtime.is_dry_run():
        return pulumi.Output.secret(value)

    async def settled() -> Any:
        return await value.future() or earlier

    yes: asyncio.Future[bool] = asyncio.Future()
    yes.set_result(True)
    return pulumi.Output(value.resources(), asyncio.ensure_future(settled()), yes, is_secret=yes)
