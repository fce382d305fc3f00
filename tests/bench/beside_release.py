"""Today's code and the last release's, in turns, in labs of the same kind."""

import itertools

from tests.lab import released
from tests.lab.support import Rehearsal

from . import Table
from .everyday import compared

RELEASE = "0.2.0"
EDITS = {
    "network.ntpServers": lambda number: [f"time{number}.lab.example"],
    "workers.compute.memory": lambda number: f"{9 + number}GiB",
}


def editing(lab, key):
    values = map(EDITS[key], itertools.count())

    def edit_and_update():
        lab.edit(key, next(values))
        lab.pulumi("up")

    return edit_and_update


def run(directory):
    with (
        Rehearsal("standard", directory / "ours") as ours,
        Rehearsal("standard", directory / "theirs") as theirs,
        released.running(RELEASE, theirs),
    ):
        ours.up()
        theirs.up()
        rows = {
            f"`pulumi up` after an edit of `{key}`": compared(
                editing(ours, key), editing(theirs, key)
            )
            for key in EDITS
        }
        rows["`pulumi up` with no change"] = compared(
            lambda: ours.pulumi("up", "--expect-no-changes"),
            lambda: theirs.pulumi("up", "--expect-no-changes"),
        )
    yield Table("Median seconds", ["Today", RELEASE, "Ratio"], rows)
