"""`make demo`, today's and the first release's."""

import subprocess
import time

from tests.lab import released
from tests.testbed.tools import CHECKOUT

from . import Table
from .beside_release import RELEASE, row


def make(target, checkout):
    began = time.perf_counter()
    subprocess.run(["make", target], cwd=checkout, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began


def run(directory):
    checkouts = [CHECKOUT, released.unpack(RELEASE, directory / "checkout")]
    # Each has its own tools: the release's lab cannot boot today's helper image.
    for checkout in checkouts:
        make("setup", checkout)
    rows = {"`make demo`": row(*(make("demo", checkout) for checkout in checkouts))}
    yield Table("Seconds of one run", ["Today", RELEASE, "Ratio"], rows)
