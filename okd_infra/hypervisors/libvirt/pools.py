"""Creates, uploads and deletes volumes in libvirt's storage pools."""

import fcntl
import hashlib
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from okd_infra.hypervisors.libvirt.virsh import Refused, Virsh

_REFRESH_SECONDS = 5


class Pool:
    def __init__(self, virsh: Virsh, name: str) -> None:
        self._virsh, self.name = virsh, name

    def folder(self) -> str:
        return self._virsh.read("pool-dumpxml", self.name).findtext("target/path") or ""

    def volumes(self) -> list[str]:
        with self._locked():
            return [line.split()[0] for line in self._run("vol-list").splitlines()]

    def create(self, name: str, size_gib: int) -> str:
        """Creates an empty volume unless it exists, and returns its path."""
        with self._locked():
            if name not in self._run("vol-list").split():
                self._run("vol-create-as", name, f"{size_gib}GiB", "--format", "qcow2")
            return self._run("vol-path", name)

    def store(self, name: str, file: Path, kind: str, size_gib: int | None = None) -> str:
        """Uploads a file as a volume, replacing any of that name, and returns its path."""
        self.delete(name)
        with self._locked():
            self._run("vol-create-as", name, "1MiB" if kind == "qcow2" else 0, "--format", kind)
            self._run("vol-upload", name, file)
            if size_gib:
                self._run("vol-resize", name, f"{size_gib}GiB")
            return self._run("vol-path", name)

    def delete(self, name: str) -> None:
        with self._locked():
            if name in self._run("vol-list").split():
                self._run("vol-delete", name)

    def _run(self, command: str, *words: object) -> str:
        """Runs virsh, and retries while libvirt rescans the pool after an upload."""
        deadline = time.monotonic() + _REFRESH_SECONDS
        while True:
            try:
                return self._virsh.run(command, "--pool", self.name, *words)
            except Refused as refusal:
                message = str(refusal)
                is_temporary = "asynchronous jobs" in message or "no storage vol" in message
                if not is_temporary or time.monotonic() > deadline:
                    raise
            time.sleep(0.25)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """Lets one process at a time use the pools. libvirt refuses some parallel changes."""
        folder = Path.home() / ".cache/okd-infra"
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / hashlib.sha256(self._virsh.uri.encode()).hexdigest()[:16]).open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield


def every(virsh: Virsh) -> list[Pool]:
    return [Pool(virsh, name) for name in virsh.names("pool-list", "--type", "dir,fs,netfs")]
