"""Loads what a Cluster starts from: its settings, and its record from the stack's last outputs."""

import json
import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, NamedTuple, NoReturn

import pulumi

from okd_infra.components.args import Args
from okd_infra.components.site import stack_document
from okd_infra.config.keys import public_half
from okd_infra.config.models import Secrets
from okd_infra.config.stackfile import Document
from okd_infra.engine import handover
from okd_infra.engine.last_outputs import LastOutputs
from okd_infra.errors import ConfigError, UserError
from okd_infra.hypervisors.marks import renamed
from okd_infra.hypervisors.ownership import Past
from okd_infra.plan import History, Plan
from okd_infra.plan.load import Checked, load
from okd_infra.state import edits
from okd_infra.state.deployed import RECEIPT, Deployed, NewRecord, parse_handover
from okd_infra.state.record import ADOPTION, OUTPUT_PREFIX, Record, Remains, kept_as


class Recalled(NamedTuple):
    checked: Checked
    record: Record | None
    past: Past
    deployed: Deployed | None = None  # if an okd-infra command runs this update


def recall(
    name: str, settings: Args | None, last: LastOutputs, *, may_have_alias: bool
) -> Recalled:
    _refuse_undecrypted(last.values)
    if last.values.get(OUTPUT_PREFIX + name):
        last.keep(OUTPUT_PREFIX + name)
    with last.kept_if_refused():
        given = parse_handover(text) if (text := handover.received()) else None
        if isinstance(given, NewRecord):
            _export_and_exit(given, last)
        if given and given.component == name:
            return _as_deployed(given, kept_as(last.values[OUTPUT_PREFIX + name]))
        document = stack_document(settings)
        record, past = _find_record(name, document, last.values)
        if past.former_names and not may_have_alias:
            raise ConfigError("The program", [renamed(past.former_names[0], name)])
        if past.remains:
            return Recalled(_for_reinstall(document, past.remains), None, past)
        return Recalled(*_reviewed(document, record), past)


def _refuse_undecrypted(outputs: Mapping[str, Any]) -> None:
    """Refuses a record that Pulumi could not decrypt, which it gives as {} from 3.171 on."""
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


def _as_deployed(deployed: Deployed, record: Record | Remains) -> Recalled:
    """Loads the deployed settings without validation, which must not block their recovery."""
    assert isinstance(record, Record)
    secrets = Secrets.model_validate(deployed.secrets)
    record = record.with_keys([deployed.secrets["sshPrivateKey"]])
    checked = Checked(deployed.plan(record.history), secrets, warnings=())
    takes_over = json.loads(os.environ.get(ADOPTION, "{}")).get("tag") == checked.plan.tag
    return Recalled(checked, record, _past(record, takes_over=takes_over), deployed)


def _past(record: Record, former_names: Sequence[str] = (), *, takes_over: bool = False) -> Past:
    nfs_host_key = record.host_key if record.nfs_helper else None
    return Past(
        former_names, takes_over, record.names_images, record.machines, nfs_host_key, record=record
    )


def _find_record(
    name: str, document: Document, outputs: Mapping[str, Any]
) -> tuple[Record | None, Past]:
    stored = {
        key.removeprefix(OUTPUT_PREFIX): kept_as(text)
        for key, text in outputs.items()
        if key.startswith(OUTPUT_PREFIX) and text
    }
    if isinstance(remains := stored.get(name), Remains):
        return None, Past(names_images=remains.names_images, machines=(), remains=remains)
    records = {other: kept for other, kept in stored.items() if isinstance(kept, Record)}
    record, former = records.get(name), []
    if not record:
        # A renamed component goes on with the old record, if Pulumi knows it by an alias.
        former = [other for other, kept in records.items() if kept.is_of(_plan(document))]
        record = records[former[0]] if former else None
    adoption = json.loads(os.environ.get(ADOPTION, "{}"))
    takes_over = bool(adoption) and adoption["tag"] == _plan(document).tag
    if takes_over and adoption["record"] and not record:
        record = Record.parse(adoption["record"])
    if not record:
        return None, Past(former, takes_over, machines=())
    return record, _past(record, former, takes_over=takes_over)


def _plan(document: Document) -> Plan:
    return load(document, History(is_installed=True), live=True).plan


def _for_reinstall(document: Document, remains: Remains) -> Checked:
    """Loads the settings with `bootstrap: true`, which every new cluster needs."""
    if remains.stage == "clearing":
        raise UserError("the old cluster is half deleted\n  run okd-infra reinstall again")
    return load(
        replace(document, values={**document.values, "bootstrap": True}),
        remains.history,
        live=True,
        now=datetime.now(UTC),
    )


def _reviewed(document: Document, record: Record | None) -> tuple[Checked, Record | None]:
    checked = load(document, record.history if record else None, live=True, now=datetime.now(UTC))
    private_key = str(checked.secrets.ssh_private_key)
    record = record and record.with_keys([private_key])
    problems = document.located(edits.review(checked.plan, public_half(private_key), record))
    if not all(problem.is_warning for problem in problems):
        raise ConfigError(document.source, problems)
    return replace(checked, warnings=(*checked.warnings, *problems)), record
