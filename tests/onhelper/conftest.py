import pytest

from tests.onhelper.machine import WebServer, with_root


@pytest.fixture
def helper(tmp_path, monkeypatch):
    return with_root(tmp_path / "root", monkeypatch)


@pytest.fixture
def web():
    with WebServer() as server:
        yield server
