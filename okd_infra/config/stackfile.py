"""Gathers a stack's settings as Pulumi does: from its file, its environment and its project.

A section of the stack file is merged over the environment's section, and replaces the project's.
"""

import base64
import json
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from okd_infra.config import misplaced
from okd_infra.config.project import SUFFIXES, Project
from okd_infra.config.values import ENCRYPTED
from okd_infra.config.yamlfile import YamlFile, read_yaml, walk
from okd_infra.errors import (
    NAMESPACE,
    ConfigError,
    Location,
    Problem,
    dotted,
    lineage,
    located,
    quoted,
)

ENCRYPTED_LOGIN = base64.b64encode(b"encrypted:encrypted").decode()
_DECLARATION = {"type", "description", "items", "default", "value", "secret"}
_INLINE_ENVIRONMENT = ("environment", "values", "pulumiConfig")


@dataclass(frozen=True)
class Document:
    """A stack's settings as they were given, before they are parsed and checked."""

    source: str
    values: Mapping[str, Any]
    # The folders in which a relative path is looked up.
    folders: tuple[Path, ...] = (Path(),)
    # The options that select this stack in a Pulumi command, if it is not the current one.
    pulumi_options: str = ""

    # The other fields come from the files. The values that Pulumi passes on lack these details.
    written: Mapping[str, Any] = field(default_factory=dict)
    lines: Mapping[str, int] = field(default_factory=dict)
    unquoted: Mapping[Location, str] = field(default_factory=dict)
    # The project's file, for each section that comes from there.
    project_sections: Mapping[str, str] = field(default_factory=dict)
    notation_problems: tuple[Problem, ...] = ()
    misplaced: tuple[Problem, ...] = ()
    # Set if an environment may hold more than `values` has.
    unread_environment: Problem | None = None

    def resolved(self, values: Mapping[str, Any], from_program: Collection[str]) -> "Document":
        """This document with the values that Pulumi has passed to the program.

        The program itself passes the sections `from_program`. It may read them from its own
        namespace, so they are not misplaced there.
        """
        same = {k.lower() for k, v in self.written.items() if _is_same(v, values.get(k))}
        return replace(
            self,
            values=values,
            lines={key: line for key, line in self.lines.items() if _section(key) in same},
            misplaced=tuple(p for p in self.misplaced if not set(p.rests_on) & set(from_program)),
            unread_environment=None,
        )

    @property
    def encrypted_keys(self) -> list[str]:
        """The settings that were set with --secret. Their values must not be printed."""
        return [dotted(at) for at, value in walk(self.written) if value is ENCRYPTED]

    def path(self, relative: str) -> Path:
        paths = [folder / relative for folder in self.folders]
        return next(filter(Path.exists, paths), paths[0])

    def file_of(self, key: str) -> str:
        return self.project_sections.get(_section(key), "")

    def located(self, problems: Iterable[Problem]) -> list[Problem]:
        """Adds each problem's file and line, and makes the command in its fix act on this stack."""
        command = "pulumi config set"
        return [
            replace(
                problem,
                file=problem.file or self.file_of(problem.key),
                fix=problem.fix.replace(command, f"{command} {self.pulumi_options}".strip()),
            )
            for problem in located(problems, self.lines)
        ]


def read_stack_file(path: Path, project: Project | None = None) -> Document:
    """Reads a stack file. Raises ConfigError if it has nothing that can be checked."""
    document = gather(path, project or Project())
    if not (path.exists() or document.values):
        problem = Problem("", "cannot be read: No such file or directory", _fix_for_absent(path))
        raise ConfigError(document.source, [problem])
    if not (document.values or document.misplaced or document.unread_environment):
        fix = "start from a file in examples/, or make one with okd-infra init"
        raise ConfigError(document.source, [Problem("", "has no settings under config:", fix)])
    return document


def gather(path: Path, project: Project) -> Document:
    file = read_yaml(path)
    inline = _settings_at(file, _INLINE_ENVIRONMENT, project)
    literal = {name: at for name, at in inline.items() if not _is_computed(file.get(*at))}
    own = _settings_at(file, ("config",), project)
    defaults = {name: at for name, at in _defaults(project) if name not in own | inline}
    values: dict[str, Any] = {}
    lines: dict[str, int] = {}
    unquoted: dict[Location, str] = {}
    notation_problems: list[Problem] = []
    for source, places in ((project.file, defaults), (file, literal), (file, own)):
        for name, place in places.items():
            value = source.get(*place)
            _refuse_duplicate_json_keys(source, place)
            values[name] = _merged(values.get(name), _unpacked(name, value))
            for at, _ in walk(value, place):
                key = dotted(location := (name, *at[len(place) :]))
                lines[key] = source.lines[at]
                unquoted[location] = source.unquoted.get(at, "")
                if problem := source.notation_problems.get(at):
                    notation_problems.append(replace(problem, key=key))
    project_file = str(project.file.path)
    return Document(
        str(path),
        values,
        folders=(project.program_folder, path.parent) if project.file.values else (path.parent,),
        written=values,
        lines=lines,
        unquoted=unquoted,
        project_sections=dict.fromkeys(map(str.lower, defaults), project_file),
        notation_problems=tuple(notation_problems),
        misplaced=(
            *misplaced.in_stack_file(file, project, values),
            *(replace(p, file=project_file) for p in misplaced.in_project_file(project, values)),
        ),
        unread_environment=_unread_environment(file, is_computed=inline != literal),
    )


def from_pulumi(config: Mapping[str, str]) -> dict[str, Any]:
    """Extracts our settings from Pulumi's flat configuration, where sections are JSON text."""
    return {
        key.removeprefix(f"{NAMESPACE}:"): _unpacked(key, value)
        for key, value in config.items()
        if key.startswith(f"{NAMESPACE}:")
    }


def _settings_at(file: YamlFile, at: Location, project: Project) -> dict[str, Location]:
    places: dict[str, Location] = {}
    for key in file.mapping(*at):
        namespace, name = project.split(key)
        if namespace == NAMESPACE and places.setdefault(name, (*at, key))[-1] != key:
            raise _refusal(file, (*at, key), "is given twice", "merge the two into one")
    return places


def _defaults(project: Project) -> Iterator[tuple[str, Location]]:
    """Finds the settings in the project's file, where a mapping is a declaration, not a value."""
    for name, at in _settings_at(project.file, ("config",), project).items():
        entry = project.file.get(*at)
        if not isinstance(entry, dict):
            yield name, at
        elif entry.keys() - _DECLARATION:
            fix = "put a line value: between it and its settings, and indent them"
            raise _refusal(project.file, at, "is a section, which Pulumi refuses here", fix)
        elif word := next((w for w in ("default", "value") if entry.get(w) is not None), None):
            yield name, (*at, word)


def _is_computed(value: Any) -> bool:
    return any(
        "${" in str(item) or str(at[-1]).startswith("fn::") for at, item in walk(value, (0,))
    )


def _unread_environment(file: YamlFile, *, is_computed: bool) -> Problem | None:
    environment = file.get("environment")
    imports = environment.get("imports") if isinstance(environment, dict) else environment
    if not (imports or is_computed):
        return None
    return Problem(
        "environment",
        "only Pulumi can open it, so its settings are not checked here",
        "okd-infra doctor and pulumi preview check them all",
        is_warning=True,
        line=file.lines["environment",],
    )


def _merged(below: Any, above: Any) -> Any:
    if not (isinstance(below, dict) and isinstance(above, dict)):
        return above
    return below | {key: _merged(below.get(key), value) for key, value in above.items()}


def _unpacked(key: str, value: Any) -> Any:
    if key.endswith("pullSecret"):  # the only setting whose value must stay JSON text
        is_mapping = isinstance(value, dict)
        return json.dumps(value, default=lambda _: ENCRYPTED_LOGIN) if is_mapping else value
    return _from_json(value)


def _from_json(value: Any, **options: Any) -> Any:
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        try:
            return json.loads(value, **options)
        except (ValueError, RecursionError):
            pass
    return value


def _refuse_duplicate_json_keys(file: YamlFile, at: Location) -> None:
    def check(pairs: list[tuple[str, Any]]) -> None:
        if len(dict(pairs)) < len(pairs):
            raise _refusal(file, at, "has a key twice in its JSON", "merge the two into one")

    _from_json(file.get(*at), object_pairs_hook=check)


def _is_same(written: Any, passed: Any) -> bool:
    if isinstance(written, dict) and isinstance(passed, dict):
        return all(_is_same(value, passed.get(key)) for key, value in written.items())
    if isinstance(written, list) and isinstance(passed, list):
        return len(written) == len(passed) and all(map(_is_same, written, passed))
    # Pulumi passes a top-level value as text.
    return written in (ENCRYPTED, None) or str(written).lower() == str(passed).lower()


def _section(key: str) -> str:
    return min(lineage(key), key=len, default="")


def _fix_for_absent(path: Path) -> str:
    if other := next((s for s in SUFFIXES if path.name and path.with_suffix(s).exists()), None):
        return (
            f"rename {path.with_suffix(other)}: Pulumi reads only the suffix of the project's file"
        )
    return "name a stack with --stack or --config-file, or make one with okd-infra init"


def _refusal(file: YamlFile, at: Location, message: str, fix: str) -> ConfigError:
    problem = Problem(quoted(at[-1]), message, fix, line=file.lines[at])
    return ConfigError(str(file.path), [problem])
