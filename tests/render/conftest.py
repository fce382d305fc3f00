"""One network and two helpers for all the tests here, since packages are slow to install."""

import pytest

from .bed import Bed
from .stacks import plan_of, stack_file


@pytest.fixture(scope="package")
def bed(tmp_path_factory):
    with Bed(stack_file("compact-ha"), tmp_path_factory.mktemp("bed")) as bed:
        yield bed


@pytest.fixture(scope="package")
def helper(bed):
    return bed.helper(plan_of("compact-ha").helpers[0])


@pytest.fixture(scope="package")
def unplanned_host(bed):
    """A machine on the lab's network that no plan knows."""
    return bed.host(bed.network.subnet[99])
