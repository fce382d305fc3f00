"""Shares the tests out among pytest's workers."""

from xdist.scheduler import LoadFileScheduling


class HistoriesApart(LoadFileScheduling):
    """Each generated history has its own lab, and together they would take one worker hours."""

    def _split_scope(self, nodeid):
        is_history = nodeid.startswith("tests/lab/test_histories.py::")
        return nodeid if is_history else super()._split_scope(nodeid)


def pytest_xdist_make_scheduler(config, log):
    return HistoriesApart(config, log) if config.getvalue("dist") == "loadfile" else None
