"""Imports and plans are very many objects and little garbage: collecting them is time lost."""

import atexit
import gc

_ALLOCATIONS = 200_000  # between collections; Python's own is about a thousand


def relax() -> None:
    gc.set_threshold(_ALLOCATIONS)
    atexit.register(gc.freeze)  # or the last collection walks them all
