"""Saves the record among the stack's outputs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pulumi

from okd_infra.components.helper_node import HelperNode
from okd_infra.components.site import Site
from okd_infra.engine import internals
from okd_infra.engine.steps import Step
from okd_infra.reconcile.converge import RESIZE
from okd_infra.state import node_edits
from okd_infra.state.record import OUTPUT_PREFIX, Record


def save_record(
    name: str,
    site: Site,
    helpers: Sequence[HelperNode],
    converged: Step,
    *,
    is_run_by_command: bool,
) -> None:
    """Exports the record. It is renewed only if every phase has run with the current plan."""
    earlier = site.previous.record
    saved = earlier or site.previous.reinstall_state
    before = saved.text() if saved else None

    def text(known: dict[str, Any]) -> str | None:
        if not (known["is_done"] and "summary" in known["converged"]):
            if not earlier:
                return before
            sizes = _disk_sizes([known["converged"], *known["checked"]])
            return earlier.with_disks(sizes, site.plan.helpers[0].name).text()
        summary = known["converged"]["summary"]
        record = Record.after_update(
            replace(site.plan, latecomers=()),
            site.public_key,
            earlier,
            keys=known["keys"],
            identity=summary["identity"],
            helper=known["helper"],
            attempt=site.attempt,
            about=summary["about"],
            finished=summary["finished"],
            names_images=site.previous.names_images,
            secrets=site.secrets,
            named=node_edits.named(earlier, site.plan, site.secrets),
            outcome=known["converged"].get("nodes"),
        )
        record = replace(record, update_id=known["converged"]["update_id"])
        return (record.with_folders_of(earlier) if earlier and is_run_by_command else record).text()

    results = pulumi.Output.all(
        is_done=converged.is_done,  # it does not run without the earlier phases
        converged=converged.result,
        checked=[helper.checked.result for helper in helpers],
        helper=helpers[0].instance,
        keys=site.keys,
    )
    pulumi.export(OUTPUT_PREFIX + name, internals.secret_or_else(results.apply(text), before))


def _disk_sizes(results: Sequence[dict[str, Any]]) -> dict[str, list[int]]:
    """Returns each machine's disk sizes, from the last resize in these step results."""
    entries = (result.get("journal", {}).get(RESIZE) for result in results)
    return {
        machine: [disk["size_gib"] for disk in vm["disks"]]
        for entry in entries
        if entry
        for machine, vm in entry["result"]["vms"].items()
    }
