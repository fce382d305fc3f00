import pytest

from okd_infra.onhelper.addons import applying
from tests.onhelper.addons.bed import Bed, Operators, definition
from tests.testbed import tools
from tests.testbed.okd.cluster import control_plane
from tests.testbed.okd.cluster.api import condition
from tests.testbed.waiting import wait_until


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    tools.require(*control_plane.PROGRAMS, "helm")
    with control_plane.ControlPlane(tmp_path_factory.mktemp("plane")) as plane:
        name = plane.api.create(definition("Database"))["metadata"]["name"]
        wait_until(
            lambda: condition(plane.api.get("CustomResourceDefinition", name), "Established"), name
        )
        plane.add_controller("statefulset")  # now the garbage collector knows that kind, too
        yield plane


@pytest.fixture(scope="module")
def operators(plane):
    with Operators(plane) as operators:
        yield operators


@pytest.fixture
def bed(plane, helper, web, tmp_path, monkeypatch):
    """The tests of a file share a cluster, so each gives its add-ons names of its own."""
    monkeypatch.setattr(applying, "_GRACE_SECONDS", 3)
    bed = Bed(plane, tmp_path / "project", web)
    yield bed
    bed.forget_addons()
