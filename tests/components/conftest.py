import functools

import pytest

from tests.components import engine
from tests.stacks import EXAMPLES


@pytest.fixture(autouse=True)
def no_settings_from_the_environment(monkeypatch):
    monkeypatch.delenv("PROXMOX_VE_API_TOKEN", raising=False)
    monkeypatch.delenv("PULUMI_CONFIG", raising=False)


@pytest.fixture(scope="session")
def first_up():
    """The first update of the example with that name."""
    return functools.cache(lambda name: engine.succeeded(engine.attempt(engine.example(name))))


@pytest.fixture(params=[path.stem for path in EXAMPLES])
def name(request):
    return request.param
