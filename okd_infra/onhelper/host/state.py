"""Stores what the helper knows of the install. Later versions must be able to read this file."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from typing import Any

from .. import paths
from ..protocol import ClusterCredentials
from .system import Failure, delete, locked, read_stored, write, write_json

FORMAT = 1
# The fields that have another name in the file.
_STORED_KEYS = {
    "generated_at": "made_at",
    "inputs_digest": "made_from",
    "node_addresses": "made_for",
    "converged_digest": "reached",
}


@dataclass
class State:
    format: int = FORMAT
    owner: str = ""  # the stack; only it may uninstall this helper
    identity: ClusterCredentials | None = None
    generated_at: float = 0  # this and the next two describe the installer's last run
    inputs_digest: str = ""
    node_addresses: dict[str, str] = field(default_factory=dict)
    frozen: dict[str, str] = field(default_factory=dict)
    has_begun: bool = False  # a node has the certificates, so they must not be regenerated
    is_bootstrapped: bool = False
    is_installed: bool = False
    # Each node's VM UUID after the last update. None on a helper that is new to the cluster.
    members: dict[str, str] | None = field(default_factory=dict)
    converged_digest: str = ""  # of the nodes and the placement at that time
    finished: dict[str, str] = field(default_factory=dict)  # finishing step to its digest


def load() -> State:
    names = {key: name for name, key in _STORED_KEYS.items()}
    stored = read_stored(paths.STATE, FORMAT)
    return State(**{names.get(key, key): value for key, value in stored.items()})


def as_stored(state: State) -> dict[str, Any]:
    return {_STORED_KEYS.get(name, name): value for name, value in asdict(state).items()}


def credentials() -> ClusterCredentials:
    if not (stored := load().identity):
        raise Failure("The cluster has no credentials yet. Run pulumi up.")
    return stored


def reset() -> None:
    """Forgets the install, but not which stack owns the helper."""
    write_json(paths.STATE, as_stored(State(owner=load().owner)))
    delete(paths.KUBECONFIG)


def write_kubeconfig(identity: ClusterCredentials) -> None:
    """Writes a kubeconfig for `api-int`, whose certificate users cannot replace."""
    text = identity["kubeconfig"].replace("https://api.", "https://api-int.")
    write(paths.KUBECONFIG, text.encode())


@contextmanager
def changing() -> Iterator[State]:
    """Yields the state under a lock, and saves it afterwards if it has changed."""
    with locked("state"):
        state = load()
        before = asdict(state)
        yield state
        if state.identity and state.identity != before["identity"]:
            write_kubeconfig(state.identity)
        if asdict(state) != before:
            write_json(paths.STATE, as_stored(state))
