"""Runs `oc` on the helper, and leaves no file and no log entry there.

It runs without sudo, which logs its command, in a folder in memory that has its own copy of the
kubeconfig. The files that it writes come back to the workstation.
"""

import io
import os
import secrets
import shlex
import shutil
import subprocess
import tarfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import IO

from okd_infra.config import folders
from okd_infra.errors import UserError
from okd_infra.onhelper import paths
from okd_infra.operations import oc_arguments
from okd_infra.operations.oc_arguments import MIRROR, OWN_OC, Command
from okd_infra.remote.ssh import Shell

_IN_MEMORY = PurePosixPath("/dev/shm")
_MOST_BYTES = 256 * 1024**2
# The folder lasts as long as this session, so it also goes if the workstation's end is killed.
_SESSION = f"""
umask 077 && mkdir "$1" || exit
trap 'rm -rf "$1"' EXIT
trap exit HUP INT PIPE TERM
head -c "$3" | tar -C "$1" -xf - && sudo -n cat "$2" > "$1/kubeconfig" && echo ready &&
read -r oc_has_ended && tar -C "$1/{MIRROR}" -cf - .
"""


def run_oc(shell: Shell, arguments: Sequence[str], *, has_terminal: bool) -> int:
    """Returns oc's exit status."""
    top = _IN_MEMORY / f"okd-infra-oc-{secrets.token_hex(8)}"
    command = oc_arguments.rewritten(arguments, top)
    packed = _packed(command)
    words = ["sh", "-c", _SESSION, "sh", str(top), str(paths.KUBECONFIG), str(len(packed))]
    pipe = subprocess.PIPE
    with subprocess.Popen(
        shell.argv(shlex.join(words)), stdin=pipe, stdout=pipe, stderr=pipe, bufsize=0
    ) as session:
        assert session.stdin and session.stdout and session.stderr
        _send(session.stdin, packed)
        if not session.stdout.readline():
            shell.run(["true"])  # names what is wrong with the connection, if that is the cause
            reason = session.stderr.read().decode(errors="replace").strip()
            raise UserError(f"oc cannot run on the helper: {reason}\n  see okd-infra status")
        status = subprocess.run(shell.argv(_line(command), tty=has_terminal)).returncode
        _send(session.stdin, b"\n")
        try:
            _bring_back(session.stdout, command, overwrites="--confirm" in arguments)
        except tarfile.TarError:
            fix = "any files that oc wrote are not here; run it again"
            raise UserError(f"the connection to the helper broke\n  {fix}") from None
    return status


def _send(pipe: IO[bytes], content: bytes) -> None:
    """Writes to the session. If that has ended, the next read reports why."""
    with suppress(BrokenPipeError):
        shutil.copyfileobj(io.BytesIO(content), pipe)


def _line(command: Command) -> str:
    places = [f"{name}={command.top}" for name in ("HOME", "TMPDIR", "XDG_RUNTIME_DIR")]
    program = ["env", *places, f"KUBECONFIG={command.top}/kubeconfig", str(paths.TOOLS / "oc")]
    folder = shlex.quote(str(command.mirrored(Path.cwd())))
    return f"umask 077 && cd {folder} && exec {shlex.join([*program, *command.words])}"


def _packed(command: Command) -> bytes:
    if sum(file.stat().st_size for file in command.inputs.values()) > _MOST_BYTES:
        raise UserError(f"those files hold over 256 MiB\n  {OWN_OC}")

    def entry(path: Path) -> str:
        return str(command.mirrored(path).relative_to(command.top))

    try:
        files = {entry(place): file.read_bytes() for place, file in command.inputs.items()}
    except OSError as error:
        raise UserError(f"{error.filename} cannot be read: {error.strerror}") from None
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        for path in command.outputs:
            folder = tarfile.TarInfo(entry(path if os.path.isdir(path) else path.parent))  # noqa: PTH112
            folder.type, folder.mode = tarfile.DIRTYPE, 0o700
            archive.addfile(folder)
        for name, content in (command.secrets | files).items():
            file = tarfile.TarInfo(name)
            file.size = len(content)
            archive.addfile(file, io.BytesIO(content))
    return packed.getvalue()


def _bring_back(stream: IO[bytes], command: Command, *, overwrites: bool) -> None:
    """Writes oc's new files where the user asked for them, readable by the user alone."""
    failures = []
    with tarfile.open(fileobj=stream, mode="r|") as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            path = folders.absolute(Path(Path.cwd().anchor, member.name))
            if path in command.inputs or not any(map(path.is_relative_to, command.outputs)):
                continue
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                if overwrites:
                    path.unlink(missing_ok=True)
                path.touch(member.mode & 0o700, exist_ok=False)
                content = archive.extractfile(member)
                assert content
                with path.open("wb") as file:
                    shutil.copyfileobj(content, file)
            except OSError as error:
                failures.append(f"{path} was not written: {error.strerror}")
    stream.read()  # tar's padding
    if failures:
        raise UserError("\n".join([*failures, "  move that away, or write to another folder"]))
