"""Formats tables as plain text, so that they can be piped and pasted."""

from collections.abc import Sequence


def table(rows: Sequence[Sequence[object]], *, numbers: int = 0) -> str:
    """Formats one line for each row, however long. The last `numbers` columns align right."""
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    sides = "<" * (len(widths) - numbers) + ">" * numbers
    line = "  ".join(f"{{!s:{side}{width}}}" for side, width in zip(sides, widths, strict=True))
    return "\n".join(line.format(*row).rstrip() for row in rows)
