"""No life of a cluster loses a node or data, reinstalls it, touches a stranger, or ends stuck."""

import pytest

from tests.lab import histories

pytestmark = pytest.mark.lab
LONG = pytest.mark.soak, pytest.mark.timeout(3600)
SOAK = [pytest.param(seed, 25, marks=LONG) for seed in range(1, 9)]


@pytest.mark.parametrize(("seed", "steps"), [(0, 3), *SOAK])
def test_a_generated_history(seed, steps, tmp_path):
    with histories.installed(tmp_path, members=3 if seed % 2 else 1) as lab:
        history = histories.History(lab, seed)
        for number in range(1, steps + 1):
            (history.step if number % 5 else history.operate)()
        lab.up("--expect-no-changes")
        lab.proxmox.listeners.clear()
        lab.assert_destroy_leaves_nothing(foreign=["stranger"])
