"""Benchmarks. Each is a module whose `run(directory)` yields `Table`s, named in `__main__`."""

from typing import NamedTuple


class Table(NamedTuple):
    """Figures from one run: ours in one row, and each baseline's in another."""

    title: str
    columns: list[str]
    rows: dict[str, list]

    def __str__(self):
        lines = [["", *self.columns], ["---"] * (len(self.columns) + 1)]
        lines += [[name, *map(str, cells)] for name, cells in self.rows.items()]
        return "\n".join([self.title, "", *(f"| {' | '.join(line)} |" for line in lines)])
