"""Reads the Pulumi project's file, to find where a stack's settings are."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from okd_infra.config.yamlfile import YamlFile, read_yaml
from okd_infra.errors import NAMESPACE

SUFFIXES = (".json", ".yaml", ".yml")  # in the order in which Pulumi looks


@dataclass(frozen=True)
class Project:
    """A Pulumi project. If it has no file, this is the one that `init` would write here."""

    file: YamlFile = field(default_factory=lambda: YamlFile(Path("Pulumi.yaml")))

    @classmethod
    def nearest(cls, start: Path = Path()) -> "Project":
        folders = (start.resolve(), *start.resolve().parents)
        files = (folder / f"Pulumi{suffix}" for folder in folders for suffix in SUFFIXES)
        found = next(filter(Path.is_file, files), None)
        return cls(read_yaml(Path(os.path.relpath(found)))) if found else cls()

    @property
    def name(self) -> str:
        return self._text("name") or NAMESPACE

    @property
    def program_folder(self) -> Path:
        main = self.file.path.parent / self._text("main")
        return main.parent if main.is_file() else main

    @property
    def stack_folder(self) -> Path:
        # A text under config: is the older spelling. Pulumi appends even an absolute path.
        folder = self._text("stackConfigDir") or self._text("config")
        return Path(os.path.normpath(self.file.path.parent / folder.lstrip("/")))

    def stack_file(self, stack: str) -> Path:
        return self.stack_folder / f"Pulumi.{stack.rpartition('/')[2]}{self.file.path.suffix}"

    def split(self, key: str) -> tuple[str, str]:
        """A configuration key's namespace and name. A bare key is the project's."""
        namespace, _, name = key.replace(":config:", ":").rpartition(":")
        return namespace or self.name, name

    def _text(self, key: str) -> str:
        return value if isinstance(value := self.file.get(key), str) else ""
