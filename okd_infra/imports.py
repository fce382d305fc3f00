"""Imports make very many objects and no garbage, so collecting among them is time lost."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def uncollected() -> Iterator[None]:
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()  # or every later collection, and the one at exit, walks them all again
        if was_enabled:
            gc.enable()
