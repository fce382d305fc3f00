"""Reads Pulumi's state, and edits it for `okd-infra repair`. No other command uses StateFile.

Only this module knows how an exported state encodes a secret.
"""

import copy
import json
import os
import shutil
import subprocess
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from okd_infra.config.project import Project
from okd_infra.engine import backend_lock
from okd_infra.engine.workspace import backend_url
from okd_infra.errors import UserError
from okd_infra.state.sharing import LOG_IN

Resource = dict[str, Any]
# The key and value by which Pulumi recognises a secret.
_SECRET = {"4dabf18193072939515e22adb298388d": "1b47061264138c4ac30d75fd1eb44270"}
_NO_STATE = "no stack named", "must be set for login", "requires logging in"


class Locked(UserError):
    def __init__(self, stack: str, holders: list[backend_lock.Holder]) -> None:
        super().__init__(
            f"stack {stack} is currently locked by {', '.join(map(str, holders))}\n"
            "  wait for that update, and run this command again; "
            f"only if you know that it was killed, first run: pulumi cancel --stack {stack}"
        )
        self.holders = holders


@dataclass(frozen=True)
class Repair:
    """One unsaved change to a `StateFile`, with any action that it needs outside the state."""

    planned: str  # follows "This will"
    done: str
    act: Callable[[], None] = lambda: None
    deletes_vm: bool = False


def pulumi(
    stack: str,
    *words: str,
    stdin: str = "",
    timeout: float | None = None,
    environment: Mapping[str, str] = {},
) -> str:
    """Runs a Pulumi command, and returns what it prints."""
    if not shutil.which("pulumi"):
        raise UserError("pulumi is not on PATH\n  see https://www.pulumi.com/docs/install/")
    argv = ["pulumi", "--non-interactive", *words, "--stack", stack]
    try:
        done = subprocess.run(
            argv,
            input=stdin,
            env={**os.environ, **environment},
            capture_output=True,
            text=True,
            timeout=timeout,
        )
    except subprocess.TimeoutExpired:
        raise UserError(f"pulumi {words[0]} failed\n  its backend does not answer") from None
    if not done.returncode:
        return done.stdout
    output = (done.stdout + done.stderr).strip()
    if holders := backend_lock.holders(output):
        raise Locked(stack, holders)
    if any(text in output for text in _NO_STATE):
        output += f"\n  {LOG_IN}; for a new lab, log in and run: pulumi stack init {stack}"
    raise UserError(f"pulumi {words[0]} failed\n  {output}")


def pulumi_with_lock(
    stack: str, *words: str, stdin: str = "", environment: Mapping[str, str] = {}
) -> None:
    """Runs a command that locks the stack. A lock left by a killed local `pulumi` is removed."""
    try:
        pulumi(stack, *words, stdin=stdin, environment=environment)
    except Locked as error:
        if not all(map(backend_lock.is_abandoned, error.holders)):
            raise
        pulumi(stack, "cancel", "--yes")
        print("removed the lock that a killed pulumi had left")
        pulumi(stack, *words, stdin=stdin, environment=environment)


def refuse_if_locked(stack: str) -> None:
    """Raises while an update holds the lock, and changes nothing, even in a broken state.

    No command only reads the lock. `stack init` takes it, and then fails because the stack exists.
    Pulumi Cloud has no such lock.
    """
    if (backend_url(Project.nearest()) or "http").startswith("http"):
        return
    try:
        pulumi_with_lock(stack, "stack", "init", "--no-select")
    except Locked:
        raise
    except UserError:
        return


def exported(stack: str, timeout: float | None = None) -> dict[str, Any]:
    text = pulumi(stack, "stack", "export", "--show-secrets", timeout=timeout)
    return dict(json.loads(text)["deployment"] or {})


def refuse_if_changed(stack: str, earlier: Mapping[str, Any]) -> None:
    """Raises if the state has changed since `exported` read it, for instance during a prompt."""
    now = exported(stack)
    if any(now.get(part) != earlier.get(part) for part in ("resources", "pending_operations")):
        raise UserError(
            f"an update has changed stack {stack} since this command began\n"
            "  wait for it to end, and run this command again"
        )


def name_of(resource: Resource) -> str:
    return str(resource["urn"].split("::", 3)[3])


def is_vm(resource: Resource) -> bool:
    """Whether a resource is a machine's VM, on any hypervisor."""
    return bool(resource.get("custom")) and name_of(resource).endswith("-vm")


def secret(text: str) -> dict[str, str]:
    return _SECRET | {"plaintext": json.dumps(text)}


def is_secret(stored: object) -> bool:
    return isinstance(stored, dict) and _SECRET.items() <= stored.items()


def revealed(stored: Mapping[str, str]) -> Any:
    return json.loads(stored["plaintext"])


def request_of(step: Resource) -> dict[str, Any]:
    return dict(json.loads(revealed(step["inputs"]["stdin"])))


def has_sent(state: Mapping[str, Any], value: str) -> bool:
    """Whether the last request of any command resource has this string among its values."""
    sent = (resource.get("inputs", {}).get("stdin") for resource in state.get("resources", []))
    return any(json.dumps(value) in revealed(stdin) for stdin in sent if is_secret(stdin))


def renew(step: Resource, current: Mapping[str, Any]) -> Iterator[Repair]:
    """Gives a pre-delete hook the current credentials. Pulumi would run it with the saved ones."""
    request = request_of(step)
    renewed = {key: current.get(key, value) for key, value in request.items()}
    if renewed != request:
        for side in ("inputs", "outputs"):
            step[side]["stdin"] = secret(json.dumps(renewed, sort_keys=True))
        name = name_of(step)
        yield Repair(f"renew the credentials of {name}", f"gave {name} the current credentials")


class StateFile:
    """A stack's state in memory. Nothing changes in the backend until it is saved."""

    def __init__(self, stack: str, whole: dict[str, Any]) -> None:
        self._stack, self._whole = stack, whole
        self._as_read = copy.deepcopy(whole["deployment"])
        self.resources: list[Resource] = whole["deployment"].setdefault("resources", [])
        self.pending: list[Any] = whole["deployment"].pop("pending_operations", [])

    @classmethod
    def read(cls, stack: str) -> "StateFile":
        return cls(stack, json.loads(pulumi(stack, "stack", "export", "--show-secrets")))

    def refuse_if_outdated(self) -> None:
        """Raises if an update runs, or has run since the state was read."""
        refuse_if_locked(self._stack)
        refuse_if_changed(self._stack, self._as_read)

    def save(self) -> None:
        """Writes the state to the backend. Fails while an update runs."""
        pulumi_with_lock(self._stack, "stack", "import", stdin=json.dumps(self._whole))

    def find(self, urn: str) -> Resource | None:
        return next((resource for resource in self.resources if resource["urn"] == urn), None)

    def vm_of(self, component: str) -> Resource | None:
        children = (r for r in self.resources if r.get("parent") == component and is_vm(r))
        return next(children, None)

    def steps(self, *names: str) -> list[Resource]:
        return [
            resource
            for resource in self.resources
            if any(
                resource.get("inputs", {}).get(action) in names for action in ("create", "delete")
            )
        ]

    def forget_vm(self, component: str) -> None:
        """Removes a machine's VM and its pre-delete hooks."""
        hooks = self.steps("guard-vm", "retire-node", "hand-over", "guard-backups")
        self.resources[:] = [
            resource
            for resource in self.resources
            if not (resource.get("parent") == component and (is_vm(resource) or resource in hooks))
        ]
        self._drop_dangling_edges()

    def add(self, resource: Resource) -> None:
        self.resources.append(resource)
        self._drop_dangling_edges()

    def put_in_order(self) -> bool:
        """Sorts parents before their children, and returns whether anything changed.

        Before Pulumi 3.131, --target can save a resource ahead of its parent, and the retry of a
        failed replacement leaves dependencies on a resource that it has dropped.
        """
        before = json.dumps(self.resources)
        current = {r["urn"]: r for r in self.resources if not r.get("delete")}
        ordered: dict[int, Resource] = {}

        def place(resource: Resource) -> None:
            if (parent := current.get(resource.get("parent"))) and id(parent) not in ordered:
                place(parent)
            ordered.setdefault(id(resource), resource)

        for resource in self.resources:
            place(resource)
        self.resources[:] = ordered.values()
        self._drop_dangling_edges()
        return json.dumps(self.resources) != before

    def _drop_dangling_edges(self) -> None:
        known = {resource["urn"] for resource in self.resources}
        for resource in self.resources:
            by_property = resource.get("propertyDependencies") or {}
            for urns in (resource.get("dependencies"), *by_property.values()):
                if urns:
                    urns[:] = [urn for urn in urns if urn in known]
