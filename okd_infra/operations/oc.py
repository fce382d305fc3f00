"""Runs `oc` on the helper, and leaves no file and no log entry there.

oc runs without sudo, because sudo logs its command line. It runs in a folder in memory that has its
own copy of the kubeconfig. The files that oc writes are copied back to the workstation.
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
from okd_infra.operations.oc_arguments import MIRROR, USE_OWN_OC, Command
from okd_infra.remote.ssh import Shell

_IN_MEMORY = PurePosixPath("/dev/shm")
_MAX_BYTES = 256 * 1024**2
# This SSH session creates the folder and deletes it on exit, even if the local process is killed.
_SESSION = f"""
umask 077 && mkdir "$1" || exit
trap 'rm -rf "$1"' EXIT
trap exit HUP INT PIPE TERM
head -c "$3" | tar -C "$1" -xf - && sudo -n cat "$2" > "$1/kubeconfig" && echo ready &&
read -r oc_has_ended && tar -C "$1/{MIRROR}" -cf - .
"""


def run_oc(shell: Shell, arguments: Sequence[str], *, has_terminal: bool) -> int:
    """Runs oc with these arguments, and returns its exit status."""
    root = _IN_MEMORY / f"okd-infra-oc-{secrets.token_hex(8)}"
    command = oc_arguments.rewritten(arguments, root)
    packed = _pack_inputs(command)
    words = ["sh", "-c", _SESSION, "sh", str(root), str(paths.KUBECONFIG), str(len(packed))]
    pipe = subprocess.PIPE
    with subprocess.Popen(
        shell.argv(shlex.join(words)), stdin=pipe, stdout=pipe, stderr=pipe, bufsize=0
    ) as session:
        assert session.stdin and session.stdout and session.stderr
        _send(session.stdin, packed)
        if not session.stdout.readline():
            shell.run(["true"])  # raises a clearer error if the connection is the cause
            reason = session.stderr.read().decode(errors="replace").strip()
            raise UserError(f"oc cannot run on the helper: {reason}\n  see okd-infra status")
        status = subprocess.run(shell.argv(_command_line(command), tty=has_terminal)).returncode
        _send(session.stdin, b"\n")
        try:
            _download_outputs(session.stdout, command, overwrites="--confirm" in arguments)
        except tarfile.TarError:
            fix = "files that oc wrote were not downloaded; run the command again"
            raise UserError(f"the connection to the helper broke\n  {fix}") from None
    return status


def _send(pipe: IO[bytes], content: bytes) -> None:
    """Writes to the session. If that has ended, the next read reports why."""
    with suppress(BrokenPipeError):
        shutil.copyfileobj(io.BytesIO(content), pipe)


def _command_line(command: Command) -> str:
    variables = [f"{name}={command.root}" for name in ("HOME", "TMPDIR", "XDG_RUNTIME_DIR")]
    program = ["env", *variables, f"KUBECONFIG={command.root}/kubeconfig", str(paths.TOOLS / "oc")]
    folder = shlex.quote(str(command.mirrored(Path.cwd())))
    return f"umask 077 && cd {folder} && exec {shlex.join([*program, *command.words])}"


def _pack_inputs(command: Command) -> bytes:
    """Returns a tar archive of oc's input files, secret values and empty output folders."""
    if sum(file.stat().st_size for file in command.inputs.values()) > _MAX_BYTES:
        raise UserError(f"those files hold over 256 MiB\n  {USE_OWN_OC}")

    def entry(path: Path) -> str:
        return str(command.mirrored(path).relative_to(command.root))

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


def _download_outputs(stream: IO[bytes], command: Command, *, overwrites: bool) -> None:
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
        fix = "  move the existing file away, or write to another folder"
        raise UserError("\n".join([*failures, fix]))
