"""The published certificate, on its way from the first helper to the second."""

import pytest

from okd_infra.onhelper import paths
from okd_infra.onhelper.host import published
from okd_infra.onhelper.host.system import write

PEM = "a certificate and its key"


@pytest.fixture
def fetch(helper, web):
    """Serves as the first helper, and then stands for a second one that has no certificate."""
    helper.program("haproxy")
    write(paths.SEAL, b"ab" * 32 + b"\n")
    published.serve(PEM)
    (issued := paths.PUBLISHED / "issued.pem").unlink()
    web.files["/published"] = paths.SEALED.read_bytes()

    def fetch():
        published.copy_from_first_helper({"url": f"{web.url}/published"})
        return issued.read_text() if issued.exists() else None

    return fetch


def test_it_travels_encrypted(fetch, web):
    assert PEM.encode() not in web.files["/published"]
    assert fetch() == PEM


def test_a_file_in_the_format_of_0_2_0_is_passed_over(fetch, web):
    web.files["/published"] = b"U2FsdGVkX1+AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=\n"
    assert fetch() is None
