"""Rewrites an `oc` command to run in a private folder on the helper.

That folder mirrors the local files that the command names. Secret values go there as files too,
since every user of the helper can read a command line.
"""

import base64
import json
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from okd_infra.config import folders, kustomizations
from okd_infra.errors import Invalid, UserError

MIRROR = "files"
USE_OWN_OC = "use okd-infra kubeconfig, and your own oc"
_INPUTS = (
    *("-f", "--filename", "-k", "--kustomize", "--patch-file", "--param-file", "--sync-config"),
    *("--from-file", "--from-env-file", "--from-dir", "--cert", "--key", "--ca-cert"),
)
_OUTPUTS = "--to", "--dest-dir", "--to-dir", "--dir"
_REGISTRY_LOGIN = "--docker-server", "--docker-username", "--docker-password", "--docker-email"
_LOGINS = "--token", "--auth-basic"
# Options that take the next argument as their value, which must not be mistaken for an operand.
_WITH_VALUE = (
    *("-n", "--namespace", "--context", "--cluster", "--user", "--kubeconfig", "--as", "-v"),
    *("--as-group", "--request-timeout", "--loglevel", "-l", "--selector", "-o", "--output"),
    *("--template", "-c", "--container", "--from-literal", "-Rf"),
    *(*_INPUTS, *_OUTPUTS, *_REGISTRY_LOGIN, *_LOGINS),
)
_WITH_VARIABLES = "process", "new-app", "new-build", "start-build", "run"
_SECRET_VARIABLE = re.compile(r"(\w*(?:PASSW|SECRET|TOKEN|_KEY)[A-Z0-9_]*)=.")
_RECURSIVE = {"-R", "-Rf", "--recursive", "--recursive=true"}
_CONFIG_EDITS = "set", "unset", "use", "delete-", "rename-", "refresh-"


@dataclass(frozen=True)
class _Argument:
    """An option with its value, or an operand, which has no `option`."""

    option: str
    value: str
    typed: list[str]

    def with_value(self, value: str) -> list[str]:
        return [*self.typed[:-1], self.typed[-1].removesuffix(self.value) + value]


@dataclass
class Command:
    root: PurePosixPath  # the private folder
    words: list[str] = field(default_factory=list)
    inputs: dict[Path, Path] = field(default_factory=dict)  # real paths, by the path that oc uses
    outputs: list[Path] = field(default_factory=list)  # where oc may write
    secrets: dict[str, bytes] = field(default_factory=dict)  # by file name in `root`

    def mirrored(self, path: Path) -> PurePosixPath:
        return self.root.joinpath(MIRROR, *folders.absolute(path).parts[1:])

    def add_secret_file(self, secret: str) -> PurePosixPath:
        """Adds a file that holds the secret, and returns its path on the helper."""
        name = f"value-{len(self.secrets) + 1}"
        self.secrets[name] = os.fsencode(secret)
        return self.root / name


def rewritten(words: Sequence[str], root: PurePosixPath) -> Command:
    end = words.index("--") if "--" in words else len(words)
    name = _operands(list(_parsed(words[:end], _WITH_VALUE)))[:2]
    with_value = list(_WITH_VALUE)
    if name[:1] == ["patch"]:
        with_value += ["-p", "--patch"]
    if name[:1] == ["logs"] or name == ["adm", "node-logs"]:  # there, -f means to follow
        with_value.remove("-f")
    arguments = list(_parsed(words[:end], with_value))
    _refuse_logins_and_config_edits(arguments)
    command = Command(root, outputs=[Path.cwd()])
    login = {each.option: each.value for each in arguments if each.option in _REGISTRY_LOGIN}
    hides_login = {"--docker-username", "--docker-password"} <= login.keys()
    is_recursive = any(each.typed[0] in _RECURSIVE for each in arguments)
    for argument in arguments:
        if not (hides_login and argument.option in login):
            command.words += _rewrite(argument, name, command, is_recursive=is_recursive)
    if hides_login:
        file = command.add_secret_file(_docker_config(login))
        command.words.append(f"--from-file=.dockerconfigjson={file}")
    if name[:1] == ["new-project"]:  # otherwise oc says that it has switched to that project
        command.words.append("--skip-config-write")
    command.words += words[end:]
    return command


def _parsed(words: Sequence[str], with_value: Sequence[str]) -> Iterator[_Argument]:
    remaining = iter(words)
    for word in remaining:
        option, has_value, value = word.partition("=")
        if not word.startswith("-"):
            yield _Argument("", word, [word])
        elif option in with_value and has_value:
            yield _Argument(option, value, [word])
        elif option in with_value and (following := next(remaining, None)) is not None:
            yield _Argument(option, following, [word, following])
        elif word[:2] in with_value and word[2:]:
            yield _Argument(word[:2], word[2:], [word])
        else:
            yield _Argument("other", "", [word])


def _operands(arguments: Sequence[_Argument]) -> list[str]:
    return [argument.value for argument in arguments if not argument.option]


def _refuse_logins_and_config_edits(arguments: Sequence[_Argument]) -> None:
    """Refuses kubeconfig edits, which would not last, and secrets in the helper's process list."""
    name, operand, *_ = *_operands(arguments), "", ""
    is_config_edit = name == "config" and operand.startswith(_CONFIG_EDITS)
    if is_config_edit or name in ("login", "logout") or (name == "project" and operand):
        raise UserError(
            f"oc {name} would change the helper's kubeconfig, which is shared\n"
            f"  add -n NAMESPACE to each command; or {USE_OWN_OC}"
        )
    exposed = "would show in the helper's list of processes"
    if name in _WITH_VARIABLES or (name, operand) == ("set", "env"):
        for word in (word for argument in arguments for word in argument.typed):
            if variable := _SECRET_VARIABLE.search(word):
                fix = f"put it in a Secret, or in the file of --param-file; or {USE_OWN_OC}"
                raise UserError(f"the value of {variable[1]} {exposed}\n  {fix}")
    for argument in arguments:
        if argument.option in _LOGINS:
            raise UserError(f"{argument.option} {exposed}\n  {USE_OWN_OC}")


def _rewrite(
    argument: _Argument, name: list[str], command: Command, *, is_recursive: bool
) -> list[str]:
    option, value = argument.option, argument.value
    if option == "--from-literal" or (name == ["set", "data"] and not option and "=" in value):
        key, has_key, secret = value.partition("=")
        if not (key and has_key):
            raise UserError("a literal value has no key\n  write --from-literal=KEY=VALUE")
        return [f"--from-file={key}={command.add_secret_file(secret)}"]
    if option in ("-p", "--patch"):
        return [f"--patch-file={command.add_secret_file(value)}"]
    if option in (*_INPUTS, "-Rf") or (not option and name == ["kustomize", value]):
        path = value if os.path.exists(value) else value.partition("=")[2]  # noqa: PTH110
        if os.path.exists(path):  # noqa: PTH110 (Path rejects some text, and takes "" for ".")
            try:
                command.inputs |= _read_by_oc(option, folders.absolute(Path(path)), is_recursive)
            except (Invalid, OSError) as error:
                raise UserError(
                    f"{path} cannot be sent to the helper: {error}\n  {USE_OWN_OC}"
                ) from None
            return argument.with_value(f"{value.removesuffix(path)}{command.mirrored(Path(path))}")
    if option in _OUTPUTS or (not option and name[0] in ("cp", "rsync") and ":" not in value):
        command.outputs.append(folders.absolute(Path(value)))
        if Path(value).is_absolute():  # a relative path already points into the mirror
            return argument.with_value(str(command.mirrored(Path(value))))
    return argument.typed


def _read_by_oc(option: str, path: Path, is_recursive: bool) -> dict[Path, Path]:
    if not path.is_dir():
        return {path: path}
    if option in ("", "-k", "--kustomize"):  # oc itself reports an invalid kustomization
        return kustomizations.Inputs(path).files if kustomizations.kustomization_in(path) else {}
    is_deep = is_recursive or option == "--from-dir"
    files = folders.files_below(path) if is_deep else folders.files_in(path)
    wants_manifests = option in ("-f", "-Rf", "--filename")
    return {file: file for file in files if file.suffix in folders.SUFFIXES or not wants_manifests}


def _docker_config(login: dict[str, str]) -> str:
    """Returns the content of a docker-registry Secret, as kubectl makes it from these options."""
    user, password = login["--docker-username"], login["--docker-password"]
    entry = {"username": user, "password": password}
    if email := login.get("--docker-email"):
        entry["email"] = email
    entry["auth"] = base64.b64encode(os.fsencode(f"{user}:{password}")).decode()
    return json.dumps(
        {"auths": {login.get("--docker-server", "https://index.docker.io/v1/"): entry}}
    )
