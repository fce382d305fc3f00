"""Edits the text of an authorized_keys file, for both the helper and the workstation."""

from __future__ import annotations

from collections.abc import Collection


def lists(text: str, public_key: str) -> bool:
    return any(_has_key(line, public_key) for line in text.splitlines())


def with_key(text: str, public_key: str, former: Collection[str]) -> str:
    """Adds a key, with the options of a former key's line, so that its restrictions stay."""
    if lists(text, public_key):
        return text
    lines = text.splitlines()
    options = (
        line.partition(old.split()[0])[0] for line in lines for old in former if _has_key(line, old)
    )
    return "".join(f"{line}\n" for line in [*lines, next(options, "") + public_key])


def without_keys(text: str, former: Collection[str]) -> str:
    lines = text.splitlines(keepends=True)
    return "".join(line for line in lines if not any(_has_key(line, old) for old in former))


def _has_key(line: str, public_key: str) -> bool:
    """Whether a line holds the key's type and data, whatever its options and comment are."""
    key, words = public_key.split()[:2], line.split()
    return not line.lstrip().startswith("#") and key in map(list, zip(words, words[1:]))
