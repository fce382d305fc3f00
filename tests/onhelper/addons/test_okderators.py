import pytest

from okd_infra.onhelper.addons.okderators import choose_tag
from okd_infra.onhelper.host.system import Failure

exists = {"4.18", "4.20", "4.21", "5.1", "latest"}.__contains__


def unreachable(_tag):
    raise Failure("quay.io does not answer")


@pytest.mark.parametrize(
    ("release", "deployed", "tag"),
    [
        ((4, 21), "", "4.21"),
        ((4, 21), "4.20", "4.21"),
        ((4, 22), "4.21", "4.21"),
        ((4, 22), "4.22", "4.21"),
        ((5, 0), "", "4.21"),
        ((4, 20), "4.21", "4.20"),
    ],
)
def test_the_newest_tag_up_to_the_running_release_is_taken(release, deployed, tag):
    assert choose_tag("", release, deployed, exists) == tag


def test_a_pinned_tag_must_exist():
    assert choose_tag("latest", (4, 21), "4.21", exists) == "latest"
    with pytest.raises(Failure, match=r"okderatorsTag: the catalog has no tag 4\.22"):
        choose_tag("4.22", (4, 22), "4.21", exists)


def test_a_release_before_the_first_tag_needs_a_pin():
    with pytest.raises(Failure, match=r"no tag for 4\.15 or an earlier release"):
        choose_tag("", (4, 15), "", exists)
    assert choose_tag("latest", (4, 15), "", exists) == "latest"


def test_without_the_registry_no_tag_is_guessed():
    assert choose_tag("", (4, 22), "4.21", unreachable) == "4.21"
    with pytest.raises(Failure, match=r"set cluster\.okderatorsTag"):
        choose_tag("", (4, 22), "", unreachable)
    assert choose_tag("4.21", (4, 22), "", unreachable) == "4.21"
