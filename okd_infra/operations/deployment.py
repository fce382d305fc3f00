"""Opens a stack's cluster as it is deployed, with the current credentials to reach it."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from okd_infra.config.models import SECRET_KEYS, Secrets, Settings
from okd_infra.config.parsing import names_in, parse
from okd_infra.config.stackfile import Document, from_pulumi
from okd_infra.engine.state_file import exported, pulumi
from okd_infra.engine.workspace import stack_document, stack_name
from okd_infra.errors import Problem, UserError
from okd_infra.onhelper.protocol import READ_CREDENTIALS, ClusterCredentials
from okd_infra.operations.stack_state import ClusterState
from okd_infra.plan import History
from okd_infra.plan.load import Checked, load
from okd_infra.remote.access import Access, secrets_from_environment
from okd_infra.state import pending
from okd_infra.state.deployed import Deployed
from okd_infra.state.record import Record
from okd_infra.state.resolve import StoredPlan, as_written, resolve

_MOST_KEYS_NAMED = 6


@dataclass(frozen=True)
class Deployment:
    name: str  # of the stack
    state: ClusterState
    exported_state: dict[str, Any] = field(repr=False)  # of the whole stack
    access: Access
    secrets: Secrets
    document: Document = field(repr=False)  # today's settings
    config_file: Path | None
    notes: tuple[str, ...] = ()  # on how they differ from what is deployed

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

    def reopened(self) -> "Deployment":
        return open_deployment(self.name, self.config_file, self.state.component)

    def loaded(self, history: History | None) -> Checked:
        return _loaded(self.document, self.state, history)

    @property
    def wanted_version(self) -> str:
        """Today's cluster.version, if it is a valid one."""
        settings, _, unusable = _parsed(self.document)
        if unusable.isdisjoint(("cluster", "cluster.version")):
            return settings.cluster.version
        return self.access.plan.settings.cluster.version

    def as_deployed(self, *, version: str | None = None, machine: str | None = None) -> Deployed:
        """The settings for a command's own update: the deployed ones, with at most two edits.

        Those are the given `version`, and the stack file's placement of `machine`.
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
        }
        requests = dict(state.requests)
        if state.record and state.begun and state.begun.settings == state.record.settings:
            requests.pop("begun", None)  # that update has ended, and the record tells of it
        return Deployed(
            component=state.component,
            from_program=state.from_program,
            settings=settings,
            begun=state.begun,
            addresses=list(state.vms),
            secrets={key: value for key, value in secrets.items() if value},
            requests=requests,
        )

    def identity(self) -> ClusterCredentials:
        if self.record:
            return self.record.identity
        with self.reached().shell() as shell:
            return shell.call(READ_CREDENTIALS, None)

    def reached(self) -> Access:
        """Returns the access to the lab. Raises if no update has made contact with a helper yet."""
        if str(self.access.plan.helpers[0].ip) not in self.access.host_keys:
            raise UserError(f"stack {self.name} has no helper yet\n  run: pulumi up")
        return self.access


def open_deployment(
    stack: str | None,
    config_file: Path | None,
    cluster: str | None,
    *,
    as_edited: bool = False,
    assumed: History | None = None,
) -> Deployment:
    """Reads the stack's state and config.

    The plan is the deployed one or, with `as_edited`, that of the next update. `assumed` is the
    history to use if the stack has no record.
    """
    name = stack_name(stack)
    document = stack_document(stack, config_file)
    given = _config_options(config_file)
    with ThreadPoolExecutor() as threads:
        asked = threads.submit(pulumi, name, "config", "--json", *given, "--show-secrets")
        whole, config = exported(name), json.loads(asked.result())
    state = ClusterState.within(whole, cluster)
    values = from_pulumi({key: entry.get("value", "") for key, entry in config.items()})
    # Before its first update, it is not known which sections a program passes on itself.
    document = document.resolved(secrets_from_environment() | values, names_in(Settings))
    document = state.completed(document)
    notes: tuple[str, ...] = ()
    if state.begun and not as_edited:
        applied, edits = pending.compare(_applied(state, state.begun), document.values)
        plan = resolve(applied, state.begun, state.vms.keys())
        secrets, _, _ = parse(
            Secrets, {k: v for k, v in document.values.items() if k in SECRET_KEYS}
        )
        notes = _notes(document, edits)
    else:
        kept = state.record or state.reinstall_state
        checked = _loaded(document, state, kept.history if kept else assumed)
        plan, secrets = checked.plan, checked.secrets
    earlier_keys = (*state.private_keys, state.record.node_key if state.record else None)
    access = Access(
        plan,
        secrets.proxmox_token or state.secrets.get("proxmoxToken", ""),
        secrets.ssh_private_key or state.secrets.get("sshPrivateKey", ""),
        state.host_keys,
        tuple(filter(None, earlier_keys)),
        secrets.storage_token or "",
    )
    return Deployment(name, state, whole, access, secrets, document, config_file, notes)


def _config_options(config_file: Path | None) -> list[str]:
    """For every Pulumi command that reads the config: it would create a missing stack file."""
    return ["--config-file", str(config_file)] if config_file else []


def _parsed(document: Document) -> tuple[Settings, list[Problem], set[str]]:
    return parse(Settings, {k: v for k, v in document.values.items() if k not in SECRET_KEYS})


def _loaded(document: Document, state: ClusterState, history: History | None) -> Checked:
    has_secrets = set(state.from_program).isdisjoint(SECRET_KEYS)
    return load(document, history, live=has_secrets, now=datetime.now(UTC))


def _applied(state: ClusterState, begun: StoredPlan) -> StoredPlan:
    if not (record := state.record):
        return begun
    settings = record.settings or begun.settings
    if not any(key in record.helper for key in state.host_keys.values()):
        # An update that did not end has made another helper, which may have another user.
        settings = settings | {"helper": begun.settings.get("helper", {})}
    return StoredPlan(settings, record.history)


def _notes(document: Document, edits: list[str]) -> tuple[str, ...]:
    if not edits:
        return ()
    named = ", ".join(edits[:_MOST_KEYS_NAMED]) + ", ..." * (len(edits) > _MOST_KEYS_NAMED)
    return (f"note: {document.source} has edits that wait for pulumi up: {named}",)
