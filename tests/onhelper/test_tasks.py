import pytest

from okd_infra.onhelper.tasks import Journal, Task


class Phase:
    """Runs tasks against a journal that outlasts a failure, as the helper's does."""

    def __init__(self):
        self.stored, self.failing = {}, None

    def run(self, reopens=(), **inputs):
        ran = []

        def task(name):
            def act():
                ran.append(name)
                if name == self.failing:
                    raise RuntimeError(name)
                return f"{name} with {inputs[name]}"

            return Task(name, act, inputs[name], reopens if name == "first" else ())

        Journal(self.stored, self._save).run([task(name) for name in inputs])
        return ran

    def _save(self, entries):
        self.stored = entries


@pytest.fixture
def phase():
    phase = Phase()
    assert phase.run(first=1, second=1) == ["first", "second"]
    return phase


def test_only_a_task_with_new_inputs_runs_again(phase):
    assert phase.run(first=1, second=1) == []
    assert phase.run(first=1, second=2) == ["second"]


def test_a_task_without_inputs_always_runs(phase):
    assert phase.run(first=None, second=1) == phase.run(first=None, second=1) == ["first"]


def test_reverting_an_edit_that_failed_runs_every_task_that_it_had_reached(phase):
    phase.failing = "second"
    with pytest.raises(RuntimeError):
        phase.run(first=2, second=2)
    assert Journal(phase.stored).result_of("second") == "second with 1"
    phase.failing = None
    assert phase.run(first=1, second=1) == ["first", "second"]


def test_a_reopened_task_stays_due_through_a_failure(phase):
    phase.failing = "first"
    with pytest.raises(RuntimeError):
        phase.run(["second"], first=2, second=1)
    phase.failing = None
    assert phase.run(first=2, second=1) == ["first", "second"]


def test_a_task_that_was_turned_off_runs_when_it_comes_back(phase):
    assert phase.run(first=1) == []
    assert phase.run(first=1, second=1) == ["second"]
