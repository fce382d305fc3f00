"""Opens a stack's cluster as it is deployed, with the current credentials to reach it."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from okd_infra.config.models import SECRET_KEYS, Secrets, Settings
from okd_infra.config.parsing import names_in, parse
from okd_infra.config.stackfile import Document, from_pulumi
from okd_infra.engine.state_file import exported, pulumi
from okd_infra.engine.workspace import stack_document, stack_name
from okd_infra.errors import UserError
from okd_infra.onhelper.protocol import READ_CREDENTIALS, ClusterCredentials
from okd_infra.operations.stack_state import ClusterState
from okd_infra.plan import History
from okd_infra.plan.load import Checked, load
from okd_infra.remote.access import Access, secrets_from_environment
from okd_infra.state import pending
from okd_infra.state.deployed import Deployed
from okd_infra.state.record import Record
from okd_infra.state.resolve import StoredPlan, as_written, resolve
from okd_infra.state.sharing import LOG_IN

_MAX_KEYS_SHOWN = 6


@dataclass(frozen=True)
class Deployment:
    """One cluster of a stack, as the commands see it: its state, settings and credentials."""

    name: str  # of the stack
    state: ClusterState
    exported_state: dict[str, Any] = field(repr=False)  # of the whole stack
    access: Access
    secrets: Secrets
    document: Document = field(repr=False)  # the current settings
    config_file: Path | None
    notes: tuple[str, ...] = ()  # on how the current settings differ from the deployed ones

    @property
    def record(self) -> Record | None:
        return self.state.record

    @property
    def is_interrupted(self) -> bool:
        """Whether an update was killed, or is running now."""
        return bool(self.exported_state.get("pending_operations"))

    @property
    def config_options(self) -> list[str]:
        return _config_options(self.config_file)

    def read_config(self) -> dict[str, Any]:
        """Returns the stack's config as Pulumi prints it, with its secrets decrypted."""
        return _read_config(self.name, self.config_file)

    def reopened(self) -> "Deployment":
        """Reads the stack again. A command that has chosen its helper stays with that one."""
        new = open_deployment(self.name, self.config_file, self.state.component)
        has_standby = self.access.has_standby and new.access.has_standby
        access = replace(new.access, has_standby=has_standby, absent=self.access.absent)
        return replace(new, access=access)

    def print_notes(self) -> None:
        for note in self.notes:
            print(note, file=sys.stderr)

    def load_edited(self, history: History | None) -> Checked:
        """Validates and plans the current settings, including pending edits."""
        return _load(self.document, self.state, history)

    @property
    def wanted_version(self) -> str:
        """The stack file's cluster.version or, if that is invalid, the deployed one."""
        values = {k: v for k, v in self.document.values.items() if k not in SECRET_KEYS}
        settings, _, unusable = parse(Settings, values)
        if unusable.isdisjoint(("cluster", "cluster.version")):
            return settings.cluster.version
        return self.access.plan.settings.cluster.version

    def as_deployed(self, *, version: str | None = None, machine: str | None = None) -> Deployed:
        """Returns the deployed settings, for an update that a command runs itself.

        Only two edits are included: `version`, and the stack file's placement of `machine`.
        """
        plan, state = self.access.plan, self.state
        settings = as_written(plan.settings)
        if version:
            settings["cluster"]["version"] = version
        if machine:
            settings = pending.with_placement(settings, plan, machine, self.document.values)
        secrets = {
            "proxmoxToken": self.access.proxmox_token,
            # The last update's key: this finishes a key rotation, but never starts one.
            "sshPrivateKey": next(iter(state.private_keys), self.access.private_key),
            "storageToken": self.access.storage_token,
            "pullSecret": self.secrets.pull_secret or "",
            "alertsWebhook": (state.requests.get("alerts") or {}).get("webhook") or "",
        }
        requests = dict(state.requests)
        record, latest = state.record, state.latest_plan
        if record and latest and latest.settings == record.settings:
            requests.pop("begun", None)  # that update has finished, so the record describes it
        return Deployed(
            component=state.component,
            from_program=state.from_program,
            settings=settings,
            begun=state.latest_plan,
            addresses=list(state.vms),
            secrets={key: value for key, value in secrets.items() if value},
            requests=requests,
            absent=self.access.absent,
        )

    def credentials(self) -> ClusterCredentials:
        if self.record:
            return self.record.identity
        with self.require_helper().shell() as shell:
            return shell.call(READ_CREDENTIALS, None)

    def require_helper(self) -> Access:
        """Returns the access to the lab. Raises if no update has made contact with a helper yet."""
        if str(self.access.plan.helpers[0].ip) not in self.access.host_keys:
            raise UserError(
                f"stack {self.name} has no helper yet\n  {LOG_IN}; for a new lab, run: pulumi up"
            )
        return self.access


def open_deployment(
    stack: str | None,
    config_file: Path | None,
    cluster: str | None,
    *,
    as_edited: bool = False,
    default_history: History | None = None,
) -> Deployment:
    """Reads the stack's state and config.

    The plan is the deployed one or, with `as_edited`, that of the next update. `default_history`
    is used if the stack has no record.
    """
    name = stack_name(stack)
    document = stack_document(stack, config_file)
    with ThreadPoolExecutor() as threads:
        reading = threads.submit(_read_config, name, config_file)
        exported_state, config = exported(name), reading.result()
    state = ClusterState.find(exported_state, cluster)
    values = from_pulumi({key: entry.get("value", "") for key, entry in config.items()})
    # Before the first update, we cannot know which sections the program passes to Cluster.
    document = document.resolved(secrets_from_environment() | values, names_in(Settings))
    document = state.with_program_settings(document)
    notes: tuple[str, ...] = ()
    if state.latest_plan and not as_edited:
        applied, edits = pending.compare(_applied_plan(state, state.latest_plan), document.values)
        plan = resolve(applied, state.latest_plan, state.vms.keys())
        secrets, _, _ = parse(
            Secrets, {k: v for k, v in document.values.items() if k in SECRET_KEYS}
        )
        notes = _notes(document, edits)
    else:
        stored = state.record or state.reinstall_state
        checked = _load(document, state, stored.history if stored else default_history)
        plan, secrets = checked.plan, checked.secrets
    earlier_keys = (*state.private_keys, state.record.node_key if state.record else None)
    access = Access(
        plan,
        secrets.proxmox_token or state.secrets.get("proxmoxToken", ""),
        secrets.ssh_private_key or state.secrets.get("sshPrivateKey", ""),
        state.host_keys,
        tuple(filter(None, earlier_keys)),
        secrets.storage_token or "",
        has_standby=any(str(helper.ip) in state.host_keys for helper in plan.helpers[1:]),
    )
    return Deployment(name, state, exported_state, access, secrets, document, config_file, notes)


def _config_options(config_file: Path | None) -> list[str]:
    """Returns Pulumi's options for the config. Without them, it creates a missing stack file."""
    return ["--config-file", str(config_file)] if config_file else []


def _read_config(stack: str, config_file: Path | None) -> dict[str, Any]:
    words = "config", "--json", *_config_options(config_file), "--show-secrets"
    return dict(json.loads(pulumi(stack, *words)))


def _load(document: Document, state: ClusterState, history: History | None) -> Checked:
    has_secrets = set(state.from_program).isdisjoint(SECRET_KEYS)
    return load(document, history, live=has_secrets, now=datetime.now(UTC))


def _applied_plan(state: ClusterState, latest_plan: StoredPlan) -> StoredPlan:
    """Returns the plan of the last finished update or, if there is none, of the latest one."""
    if not (record := state.record):
        return latest_plan
    settings = record.settings or latest_plan.settings
    if not any(key in record.helper for key in state.host_keys.values()):
        # An unfinished update has replaced the helper, and the new one may have another user.
        settings = settings | {"helper": latest_plan.settings.get("helper", {})}
    return StoredPlan(settings, record.history)


def _notes(document: Document, edits: list[str]) -> tuple[str, ...]:
    if not edits:
        return ()
    named = ", ".join(edits[:_MAX_KEYS_SHOWN])
    if len(edits) > _MAX_KEYS_SHOWN:
        named += ", ..."
    return (f"note: {document.source} has edits that wait for pulumi up: {named}",)
