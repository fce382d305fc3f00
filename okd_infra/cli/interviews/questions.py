"""Gets the answer to a question from its option, from the user, or from its default."""

import sys
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any, TypeVar, cast

import typer

from okd_infra.errors import Invalid, UserError, quoted

Answer = TypeVar("Answer")


class Questions:
    def __init__(self, flags: Mapping[str, str | None], *, takes_defaults: bool) -> None:
        self.flags = flags
        self.can_ask = sys.stdin.isatty() and not takes_defaults

    def choose(
        self, flag: str, question: str, choices: Collection[str], default: str | None = None
    ) -> str:
        if len(choices) > 1:
            question = f"{question}: {', '.join(choices)}"
        return self.ask(flag, question, one_of(choices), default or next(iter(choices)))

    def ask(
        self, flag: str, question: str, parse: Callable[[str], Answer], default: str | None = None
    ) -> Answer:
        given = self.flags[flag]
        if given is None and self.can_ask:
            return prompt(question, parse, default)
        if (answer := default if given is None else given) is None:
            raise UserError(f"--{flag} has no default\n  add it, or run init in a terminal")
        return parsed(f"--{flag}", answer, parse)


def prompt(
    question: str,
    parse: Callable[[str], Answer],
    default: str | None = None,
    *,
    is_secret: bool = False,
) -> Answer:
    while True:
        try:
            return parse(typer.prompt(question, default, hide_input=is_secret).strip())
        except Invalid as error:
            print(f"  {error}\n  {error.fix}")


def parsed(source: str, answer: str, parse: Callable[[str], Answer]) -> Answer:
    try:
        return parse(answer.strip())
    except Invalid as error:
        raise UserError(f"{source}: {error}\n  {error.fix}") from None


def one_of(choices: Collection[str]) -> Callable[[str], str]:
    def parse(answer: str) -> str:
        if answer not in choices:
            raise Invalid(f"{quoted(answer)} is not a choice", f"use one of: {', '.join(choices)}")
        return answer

    return parse


def parser_of(setting: Any) -> Callable[[str], str]:
    """Returns the parser of a setting's type."""
    return cast("Callable[[str], str]", setting.__metadata__[0].func)


def read_file(path: Path) -> str:
    try:
        return path.expanduser().read_text("utf-8-sig", errors="replace").strip()
    except OSError as error:
        # The message omits the path, because the user may have given the secret itself by mistake.
        raise Invalid(f"cannot be read: {error.strerror}", "name a file") from None


def from_file(flag: str, path: Path, parse: Callable[[str], str]) -> str:
    return parsed(flag, str(path), lambda _: parse(read_file(path)))
