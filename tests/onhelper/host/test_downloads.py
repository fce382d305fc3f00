import hashlib
import io
import random
import tarfile
import zipfile
from types import SimpleNamespace

import pytest

from okd_infra.onhelper import paths
from okd_infra.onhelper.handlers import download
from okd_infra.onhelper.host import downloads, state
from okd_infra.onhelper.host.downloads import DIRECT
from okd_infra.onhelper.host.system import Failure

CONTENT = random.Random(1).randbytes(10_000)
SHA256 = hashlib.sha256(CONTENT).hexdigest()


@pytest.fixture
def fetch(helper, web):
    web.files["/rootfs"] = CONTENT
    return lambda: downloads.cached(f"{web.url}/rootfs", SHA256, DIRECT).read_bytes()


def left_behind(content):
    downloads.CACHE.mkdir()
    (downloads.CACHE / f"{SHA256}.partial").write_bytes(content)


def test_a_file_is_downloaded_once(fetch, web):
    assert fetch() == fetch() == CONTENT
    assert web.starts == [0]


def test_a_download_resumes_for_as_long_as_it_gets_further(fetch, web):
    web.faults = ["truncate"] * 5
    assert fetch() == CONTENT
    assert web.starts == [0, 1000, 2000, 3000, 4000, 5000]


@pytest.mark.parametrize("fault", ["corrupt", "500", "mute", "reset"])
def test_a_passing_fault_costs_another_try(fetch, web, fault):
    web.faults = [fault]
    assert fetch() == CONTENT
    assert len(web.starts) == 2


def test_a_server_without_ranges_starts_again(fetch, web):
    web.faults, web.knows_ranges = ["truncate"], False
    assert fetch() == CONTENT
    assert web.starts == [0, 1000, 0]


@pytest.mark.parametrize(
    ("partial", "starts"),
    [(CONTENT[:300], [300]), (CONTENT, [10_000]), (b"junk", [4, 0]), (CONTENT * 2, [20_000, 0])],
    ids=["a part", "all of it", "something else", "too much"],
)
def test_what_an_earlier_run_left_is_used_only_if_it_is_right(fetch, web, partial, starts):
    left_behind(partial)
    assert fetch() == CONTENT
    assert web.starts == starts


@pytest.mark.parametrize(
    ("fault", "words"), [("corrupt", "its checksum is"), ("500", "500"), ("mute", r"curl: \(18\)")]
)
def test_a_lasting_fault_is_named_and_nothing_is_cached(fetch, web, fault, words):
    web.faults = [fault] * 10
    with pytest.raises(Failure, match=f"/rootfs cannot be downloaded: .*{words}"):
        fetch()
    assert not (downloads.CACHE / SHA256).exists()


def test_a_full_disk_is_reported_as_that(fetch, helper, monkeypatch):
    helper.program("curl", "printf 200; exit 23")
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=0))
    with pytest.raises(OSError, match="No space left"):
        fetch()


def test_a_missing_file_fails_at_once_and_names_the_settings(fetch, web):
    web.files.clear()
    with pytest.raises(Failure, match=r"does not exist\. Check cluster\.version"):
        fetch()
    assert len(web.starts) == 1


def test_a_small_file_is_never_taken_in_part(helper, web):
    web.files["/sums"], web.faults = CONTENT, ["truncate"]
    assert downloads.read(f"{web.url}/sums", DIRECT) == CONTENT


def test_the_proxy_is_asked_for_the_whole_url(helper, web, monkeypatch):
    monkeypatch.delenv("no_proxy", raising=False)
    monkeypatch.delenv("NO_PROXY", raising=False)
    web.files[f"{web.url}/sums"] = b"by proxy"
    proxied = DIRECT | {"proxy_environment": {"http_proxy": web.url}}
    assert downloads.read(f"{web.url}/sums", proxied) == b"by proxy"


@pytest.mark.parametrize(
    ("no_proxy", "host", "is_direct"),
    [
        ("", "quay.io", False),
        ("*", "quay.io", True),
        ("lab.test", "lab.test", True),
        ("a.test,lab.test", "mirror.lab.test:8443", True),
        (".lab.test", "MIRROR.lab.test", True),
        ("lab.test", "notlab.test", False),
        ("lab.test", "lab.test.example", False),
        ("192.168.7.0/24", "192.168.7.9", True),
        ("192.168.7.0/24", "192.168.8.9", False),
        ("192.168.7.9", "192.168.7.9", True),
        ("192.168.7.0/24", "quay.io", False),
    ],
)
def test_no_proxy(no_proxy, host, is_direct):
    web = {"proxy_environment": {"https_proxy": "http://proxy:3128", "no_proxy": no_proxy}}
    wanted = {} if is_direct else {"https": "http://proxy:3128"}
    assert downloads.proxies_for(f"https://{host}/file", web) == wanted


def release(web, version):
    sums = ""
    for program, stem in (("oc", "client"), ("openshift-install", "install")):
        packed, content = io.BytesIO(), f"{program} {version}".encode()
        with tarfile.open(fileobj=packed, mode="w:gz") as archive:
            for name in ("README.md", program):
                member = tarfile.TarInfo(name)
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
        name = f"openshift-{stem}-linux-{version}.tar.gz"
        web.files[f"/{name}"] = packed.getvalue()
        sums += f"{hashlib.sha256(packed.getvalue()).hexdigest()}  {name}\n"
    web.files["/sha256sum.txt"] = sums.encode()
    request = {"installer": "agent", "mirror": None, "nmstatectl": None, "web": DIRECT}
    return request | {"version": version, "release_url": web.url}


def installed():
    return [(paths.TOOLS / name).read_text() for name in ("oc", "openshift-install")]


def test_once_a_node_has_booted_only_oc_follows_the_version(helper, web):
    download.download(release(web, "1"))
    download.download(release(web, "2"))
    assert installed() == ["oc 2", "openshift-install 2"]
    with state.changing() as saved:
        saved.has_begun = True
    download.download(release(web, "3"))
    assert installed() == ["oc 3", "openshift-install 2"]


def test_an_archive_that_fails_its_checksum_replaces_no_program(helper, web):
    download.download(release(web, "1"))
    request = release(web, "2")
    web.files |= {name: b"tampered" for name in web.files if name.endswith("2.tar.gz")}
    with pytest.raises(Failure, match="its checksum is"):
        download.download(request)
    assert installed() == ["oc 1", "openshift-install 1"]


def test_nmstatectl_is_taken_only_with_its_pinned_checksum(helper, web):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("nmstatectl", "the program")
    sha256 = hashlib.sha256(packed.getvalue()).hexdigest()
    request = release(web, "1") | {"nmstatectl": {"url": f"{web.url}/n.zip", "sha256": sha256}}
    web.files["/n.zip"] = packed.getvalue().replace(b"the program", b"another one")
    with pytest.raises(Failure, match="its checksum is"):
        download.download(request)
    assert not (paths.TOOLS / "nmstatectl").exists()
    web.files["/n.zip"] = packed.getvalue()
    download.download(request)
    assert (paths.TOOLS / "nmstatectl").read_text() == "the program"
