"""Applies files as one transaction: stage, check, swap, reload, probe, else roll back."""

from __future__ import annotations

import os
import shutil
import socket
import stat
from collections.abc import Collection, Iterable
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from .. import paths
from ..protocol import Drift, File, Service
from .system import (
    Failure,
    delete,
    last_lines,
    locked,
    output_of,
    read_stored,
    relabel,
    run,
    running,
    say,
    succeeds,
    wait_for,
    write,
    write_json,
)

DAEMONS, TRUST = "daemons", "trust"  # the two sets of services
FORMAT = 1
_ORIGINALS = paths.HOME / "originals"
_UNIT_FILES = "/etc/systemd/system/"
_PROBE_SECONDS = 20


@dataclass
class Ledger:
    """Records the files last applied for a set of services, and the machine's earlier state."""

    format: int = FORMAT
    services: list[Service] = field(default_factory=list)
    had_file: dict[str, bool] = field(default_factory=dict)
    ran_unit: dict[str, bool] = field(default_factory=dict)

    @classmethod
    def load(cls, name: str) -> Ledger:
        return cls(**read_stored(paths.HOME / f"{name}.json", FORMAT))

    def save(self, name: str) -> None:
        write_json(paths.HOME / f"{name}.json", asdict(self))


def drift() -> Drift:
    services = [*Ledger.load(TRUST).services, *Ledger.load(DAEMONS).services]
    units = _units(filter(_is_ours, services))
    return {
        "edited": [f["path"] for s in services for f in s["files"] if not _is_in_place(f)],
        "stopped": sorted(set(units) - running(*units)),
    }


def apply(name: str, services: list[Service]) -> None:
    with locked(name):
        _Transaction(name, services).commit()


class _Transaction:
    def __init__(self, name: str, services: list[Service]) -> None:
        self._name = name
        self._services = services
        self._ledger = Ledger.load(name)
        applied, wanted = _files_by_path(self._ledger.services), _files_by_path(services)
        # A file that is on disk but not in the ledger may never have been loaded by its daemon.
        self._changed = {
            path: file
            for path, file in wanted.items()
            if applied.get(path) != file or not _is_in_place(file)
        }
        self._removed = {path: file for path, file in applied.items() if path not in wanted}
        self._running = running(*_units(services))
        self._touched: list[Service] = []

    def commit(self) -> None:
        with ExitStack() as cleanup:
            for path in self._changed:
                cleanup.callback(delete, _staged(path), _previous(path))
            self._stage()
            self._save_originals()
            # New included files go in first: the checker needs them, and no daemon reads them yet.
            early = {p for p, f in self._changed.items() if not (f["checker"] or Path(p).exists())}
            try:
                self._swap(early)
                self._check()
                self._swap(self._changed.keys() - early)
                self._activate()
            except (Failure, OSError) as error:
                self._roll_back()
                raise Failure(f"{error}\nThe helper keeps the files that it had.") from None
        self._remove_unplanned()

    def _stage(self) -> None:
        for path, file in self._changed.items():
            delete(_previous(path))
            write(_staged(path), file["content"].encode(), file["mode"])
            shutil.chown(_staged(path), group=file["group"])

    def _check(self) -> None:
        for path, file in self._changed.items():
            if file["checker"]:
                run(*file["checker"], _staged(path))

    def _save_originals(self) -> None:
        ledger = self._ledger
        new_paths = self._changed.keys() - ledger.had_file.keys()
        new_units = set(_units(self._services)) - ledger.ran_unit.keys()
        for path in new_paths:
            ledger.had_file[path] = Path(path).exists()
            if ledger.had_file[path]:
                _original(path).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(path, _original(path))
        ledger.ran_unit.update({unit: unit in self._running for unit in new_units})
        if new_paths or new_units:
            ledger.save(self._name)

    def _swap(self, changed: set[str]) -> None:
        for path in changed:
            if Path(path).exists():
                os.link(path, _previous(path))  # a hard link needs no disk space
            _staged(path).replace(path)
        _notify_system(changed)

    def _activate(self) -> None:
        for service in self._services:
            if _is_ours(service) and service["unit"] not in self._running:
                self._touched.append(service)
                run("systemctl", "enable", service["unit"])
                _restart_or_reload("restart", service)
            else:
                self._update(service)

    def _update(self, service: Service) -> None:
        changed = [file for file in service["files"] if file["path"] in self._changed]
        # Files that the web server serves need no reload.
        if not (config_files := [f for f in changed if not f["path"].startswith(str(paths.WEB))]):
            return
        self._touched.append(service)
        if _is_ours(service) and not self._was_applied(service):
            run("systemctl", "enable", service["unit"])
        if service["unit"] in self._running:
            can_reload = not any(file["needs_restart"] for file in config_files)
            _restart_or_reload("reload-or-restart" if can_reload else "restart", service)
        for command in service["after_change"]:
            run(*command)

    def _was_applied(self, service: Service) -> bool:
        return any(known["name"] == service["name"] for known in self._ledger.services)

    def _roll_back(self) -> None:
        for path in self._changed:
            if _previous(path).exists():
                _previous(path).replace(path)
            elif not _staged(path).exists():
                delete(Path(path))
        _notify_system(self._changed)
        for service in self._touched:
            unit = service["unit"]
            if unit in self._running:
                can_reload = not any(file["needs_restart"] for file in service["files"])
                succeeds("systemctl", "reset-failed", unit)
                succeeds("systemctl", "reload-or-restart" if can_reload else "restart", unit)
            elif unit and not self._was_applied(service):
                succeeds("systemctl", "disable", "--now", unit)

    def _remove_unplanned(self) -> None:
        """Stops the services that left the plan, in reverse order, and restores their files."""
        ledger = self._ledger
        staying = {service["name"] for service in self._services}
        leaving = [service for service in ledger.services if service["name"] not in staying]
        ran_before = {s["unit"] for s in leaving if ledger.ran_unit.pop(s["unit"], False)}
        for service in reversed(leaving):
            if _is_ours(service) and service["unit"] not in ran_before:
                succeeds("systemctl", "disable", "--now", service["unit"])
        for path in self._removed:
            if ledger.had_file.pop(path, False):
                shutil.copy2(_original(path), path)
            else:
                delete(Path(path))
        _notify_system(self._removed)
        for service in leaving:
            for command in service["after_removal"]:
                succeeds(*command)
        for unit in sorted(ran_before):
            succeeds("systemctl", "try-restart", unit)
        if ledger.services != self._services:
            ledger.services = self._services
            ledger.save(self._name)


def _is_ours(service: Service) -> bool:
    return bool(service["unit"]) and not service["is_the_machines"]


def _units(services: Iterable[Service]) -> list[str]:
    return [service["unit"] for service in services if service["unit"]]


def _restart_or_reload(action: str, service: Service) -> None:
    """Restarts or reloads a service, and waits until it runs and listens on its ports."""
    unit = service["unit"]

    def is_up() -> bool:
        return bool(running(unit)) and all(map(_listens, service["listens"]))

    say(f"{'restarting' if action == 'restart' else 'reloading'} {unit}")
    if action == "restart":
        succeeds("systemctl", "reset-failed", unit)  # or quick reruns hit the start limit
    if not (succeeds("systemctl", action, unit) and wait_for(is_up, _PROBE_SECONDS, 0.05)):
        journal = output_of("journalctl", "--unit", unit, "--lines=15", "--output=cat")
        raise Failure(f"{unit} does not run with its new files:\n{last_lines(journal)}")


def _listens(port: int) -> bool:
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=1):
        return True
    return False


def _notify_system(changed: Collection[str]) -> None:
    """Updates the SELinux labels of changed files, and has systemd reread changed units."""
    relabel(*map(Path, changed))
    if any(path.startswith(_UNIT_FILES) for path in changed):
        run("systemctl", "daemon-reload")


def _is_in_place(file: File) -> bool:
    path = Path(file["path"])
    return (
        path.is_file()
        and stat.S_IMODE(path.stat().st_mode) == file["mode"]
        and path.read_bytes() == file["content"].encode()
    )


def _files_by_path(services: list[Service]) -> dict[str, File]:
    return {file["path"]: file for service in services for file in service["files"]}


# A staged file is beside its target, because a checker may read only its daemon's folders.
def _staged(path: str) -> Path:
    return Path(f"{path}.staged")


def _previous(path: str) -> Path:
    return Path(f"{path}.previous")


def _original(path: str) -> Path:
    return _ORIGINALS / path.lstrip("/")
