"""Today's code and the first release's, in turns, in labs of the same kind."""

import itertools
import statistics
from contextlib import nullcontext

from tests.lab import released
from tests.lab.support import Rehearsal

from . import Table, install_time
from .everyday import BRIEF_ROUNDS, compared

RELEASE = "0.1.0"
INSTALLS = 5
EDITS = {
    "network.ntpServers": lambda number: [f"time{number}.lab.example"],
    "workers.compute.memory": lambda number: f"{9 + number}GiB",
}


def row(ours, theirs):
    return [f"{ours:.2f}", f"{theirs:.2f}", f"{ours / theirs:.2f}"]


def installs(directory):
    """Each run's seconds in the parts that are not ours, and then in all."""
    runs = {"today": [], RELEASE: []}
    for number, code in itertools.product(range(INSTALLS), runs):
        with (
            Rehearsal("standard", directory / f"{code}-{number}") as lab,
            released.running(code, lab) if code == RELEASE else nullcontext(),
        ):
            lab.pulumi("preview")  # so that neither is timed while Python compiles it
            theirs, total, _ = install_time.measure(lab)
        runs[code].append((*theirs, total))
    return runs.values()


def install(directory):
    both = installs(directory)
    medians = [[statistics.median(part) for part in zip(*runs, strict=True)] for runs in both]
    *parts, totals = zip(*medians, strict=True)
    beyond_own = (statistics.median(run[-1] - sum(run[:-1]) for run in runs) for runs in both)
    # What a version's own work adds to a part is its cost too.
    needed = sum(map(min, parts))
    return {
        **{name: row(*part) for name, part in zip(install_time.PARTS, parts, strict=True)},
        "The whole install": row(*totals),
        "Fixed cost: the time between those parts": row(*beyond_own),
        "With what it adds to them": row(*(total - needed for total in totals)),
    }


def editing(lab, key, *options):
    values = map(EDITS[key], itertools.count())

    def edit_and_update():
        lab.edit(key, next(values))
        lab.pulumi("up", *options)

    return edit_and_update


def everyday(directory):
    with (
        Rehearsal("standard", directory / "ours") as ours,
        Rehearsal("standard", directory / "theirs") as theirs,
        released.running(RELEASE, theirs),
    ):
        ours.up()
        theirs.up()
        return {
            "`check`": compared(
                lambda: ours.cli("check"), lambda: theirs.cli("check"), BRIEF_ROUNDS
            ),
            **{
                f"`{' '.join(['pulumi up', *options])}` after an edit of `{key}`": compared(
                    editing(ours, key, *options), editing(theirs, key, *options)
                )
                for key, options in itertools.product(EDITS, [(), ("--skip-preview",)])
            },
        }


def run(directory):
    rows = install(directory) | everyday(directory)
    yield Table("Median seconds", ["Today", RELEASE, "Ratio"], rows)
