"""Files as values, and the services that read them."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import yaml

Argv = tuple[str, ...]
UNITS = "/etc/systemd/system"


@dataclass(frozen=True)
class File:
    path: str
    content: str
    mode: int = 0o644
    checker: Argv = ()  # given the staged file's path as its last argument
    needs_restart: bool = False  # a reload does not make the service read it
    group: str = "root"


@dataclass(frozen=True)
class Service:
    name: str
    unit: str = ""
    listens: tuple[int, ...] = ()  # TCP ports on loopback that show that it runs
    opens: tuple[str, ...] = ()  # in the firewall, such as 53/udp
    after_change: tuple[Argv, ...] = ()  # for a service with no unit
    after_removal: tuple[Argv, ...] = ()
    is_the_machines: bool = False  # not ours: restarted or reloaded, never started or stopped


@dataclass(frozen=True)
class Part:
    """One service of a helper, with its packages and its files."""

    service: Service
    files: tuple[File, ...]
    packages: tuple[str, ...] = ()


def template(name: str, **values: object) -> str:
    return _environment().get_template(f"{name}.j2").render(values)


@cache
def _environment() -> jinja2.Environment:
    package = Path(__file__).parents[1]
    in_wheel, in_checkout = package / "templates", package.parent / "templates"
    return jinja2.Environment(
        loader=jinja2.FileSystemLoader(in_wheel if in_wheel.is_dir() else in_checkout),
        undefined=jinja2.StrictUndefined,
        keep_trailing_newline=True,
        lstrip_blocks=True,
        trim_blocks=True,
    )


class _Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        # Go's YAML library reads more strings as numbers or booleans than PyYAML: 1e3, 0o7, y.
        is_doubtful = data[:1].isdigit() or data in {"y", "n"}
        style = "|" if "\n" in data else '"' if is_doubtful else None
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)


_Dumper.add_representer(str, _Dumper.represent_str)


def as_yaml(document: dict[str, Any]) -> str:
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False, width=2**30)
