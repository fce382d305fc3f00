"""Loads a Cluster's settings, and its record from the stack's last outputs."""

import json
import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, NamedTuple, NoReturn

import pulumi

from okd_infra.components import following
from okd_infra.components.args import Args
from okd_infra.components.site import stack_document
from okd_infra.config.keys import public_half
from okd_infra.config.models import Secrets
from okd_infra.config.stackfile import Document
from okd_infra.engine import handover
from okd_infra.engine.last_outputs import LastOutputs
from okd_infra.errors import ConfigError, UserError
from okd_infra.hypervisors.owner_tags import renamed
from okd_infra.hypervisors.ownership import PreviousState
from okd_infra.plan import History, Plan
from okd_infra.plan.load import Checked, load
from okd_infra.state import edits
from okd_infra.state.deployed import RECEIPT, Deployed, NewRecord, parse_handover
from okd_infra.state.record import ADOPTION, OUTPUT_PREFIX, Record, ReinstallState, parse_stored


class Loaded(NamedTuple):
    checked: Checked
    record: Record | None
    previous: PreviousState
    deployed: Deployed | None = None  # if an okd-infra command runs this update


def load_cluster(
    name: str, settings: Args | None, last: LastOutputs, *, may_have_alias: bool
) -> Loaded:
    _refuse_undecrypted(last.values)
    if last.values.get(OUTPUT_PREFIX + name):
        last.keep(OUTPUT_PREFIX + name)
    with last.kept_if_refused():
        handed_over = parse_handover(text) if (text := handover.received()) else None
        if isinstance(handed_over, NewRecord):
            _export_and_exit(handed_over, last)
        if handed_over and handed_over.component == name:
            return _load_deployed(handed_over, parse_stored(last.values[OUTPUT_PREFIX + name]))
        document = stack_document(settings)
        record, previous = _find_record(name, document, last.values)
        if previous.former_names and not may_have_alias:
            raise ConfigError("The program", [renamed(previous.former_names[0], name)])
        if previous.reinstall_state:
            return Loaded(_load_for_reinstall(document, previous.reinstall_state), None, previous)
        checked, record = _load_and_review(document, record)
        if previous.record and record:
            previous = replace(previous, record=replace(previous.record, history=record.history))
        return Loaded(checked, record, previous)


def _refuse_undecrypted(outputs: Mapping[str, Any]) -> None:
    """Refuses a record that Pulumi could not decrypt. Pulumi 3.171 and later return it as {}."""
    if any(key.startswith(OUTPUT_PREFIX) and value == {} for key, value in outputs.items()):
        raise pulumi.RunError(
            "Pulumi could not decrypt this stack's record of its cluster, so nothing is changed\n"
            "  set PULUMI_CONFIG_PASSPHRASE, or check your access to the stack's secrets provider"
        )


def _export_and_exit(new: NewRecord, last: LastOutputs) -> NoReturn:
    """Saves a record for the okd-infra command, and keeps the stack's other outputs as they are.

    The update has no target, so Pulumi keeps the resources that the program does not reach.
    """
    last.keep(*last.values)
    pulumi.export(OUTPUT_PREFIX + new.component, pulumi.Output.secret(new.record))
    pulumi.log.info(RECEIPT)
    sys.exit(0)


def _load_deployed(deployed: Deployed, record: Record | ReinstallState) -> Loaded:
    """Loads the deployed settings without validation, which must not block their recovery."""
    assert isinstance(record, Record)
    secrets = Secrets.model_validate(deployed.secrets)
    record = record.with_keys([deployed.secrets["sshPrivateKey"]])
    record = following.with_moves(record, deployed.plan(record.history), secrets)
    checked = Checked(deployed.plan(record.history), secrets, warnings=())
    is_adopting = json.loads(os.environ.get(ADOPTION, "{}")).get("tag") == checked.plan.tag
    return Loaded(checked, record, _previous_state(record, is_adopting=is_adopting), deployed)


def _previous_state(
    record: Record, former_names: Sequence[str] = (), *, is_adopting: bool = False
) -> PreviousState:
    nfs_host_key = record.host_key if record.nfs_helper else None
    return PreviousState(
        former_names, is_adopting, record.names_images, record.machines, nfs_host_key, record=record
    )


def _find_record(
    name: str, document: Document, outputs: Mapping[str, Any]
) -> tuple[Record | None, PreviousState]:
    stored = {
        key.removeprefix(OUTPUT_PREFIX): parse_stored(text)
        for key, text in outputs.items()
        if key.startswith(OUTPUT_PREFIX) and text
    }
    if isinstance(reinstall_state := stored.get(name), ReinstallState):
        return None, PreviousState(
            names_images=reinstall_state.names_images, machines=(), reinstall_state=reinstall_state
        )
    records = {other: saved for other, saved in stored.items() if isinstance(saved, Record)}
    record, former = records.get(name), []
    if not record:
        # A renamed component continues with its old record, if it has an alias.
        former = [other for other, saved in records.items() if saved.is_of(_plan(document))]
        record = records[former[0]] if former else None
    adoption = json.loads(os.environ.get(ADOPTION, "{}"))
    is_adopting = bool(adoption) and adoption["tag"] == _plan(document).tag
    if is_adopting and adoption["record"] and not record:
        record = Record.parse(adoption["record"])
    if not record:
        return None, PreviousState(former, is_adopting, machines=())
    return record, _previous_state(record, former, is_adopting=is_adopting)


def _plan(document: Document) -> Plan:
    return load(document, History(is_installed=True), live=True).plan


def _load_for_reinstall(document: Document, reinstall_state: ReinstallState) -> Checked:
    """Loads the settings with `bootstrap: true`, which every new cluster needs."""
    if reinstall_state.stage == "clearing":
        raise UserError("the old cluster is half deleted\n  run okd-infra reinstall again")
    return load(
        replace(document, values={**document.values, "bootstrap": True}),
        reinstall_state.history,
        live=True,
        now=datetime.now(UTC),
    )


def _load_and_review(document: Document, record: Record | None) -> tuple[Checked, Record | None]:
    """Loads the settings, and refuses the edits that the installed cluster does not allow."""
    checked = load(document, record.history if record else None, live=True, now=datetime.now(UTC))
    private_key = str(checked.secrets.ssh_private_key)
    if record:
        record = following.with_moves(
            record.with_keys([private_key]), checked.plan, checked.secrets
        )
        checked = replace(checked, plan=replace(checked.plan, history=record.history))
    found = edits.review(checked.plan, public_half(private_key), record, checked.secrets)
    problems = document.located(found)
    if not all(problem.is_warning for problem in problems):
        raise ConfigError(document.source, problems)
    return replace(checked, warnings=(*checked.warnings, *problems)), record
