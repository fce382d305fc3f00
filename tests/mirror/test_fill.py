"""`okd-infra mirror`: the files."""

import json
import os
import subprocess
import threading

import pytest

from okd_infra.operations.mirror import writing_to
from okd_infra.upstream import coreos_streams, files
from tests.cli.terminal import COMMAND, environment
from tests.mirror.conftest import CLOUD_IMAGE, STORAGE, VERSION, with_status
from tests.testbed.site import charts, downloads
from tests.testbed.site.internet import Page
from tests.testbed.waiting import wait_until

CONFIG = f"{VERSION}/imageset-okd.yaml"


def test_it_fetches_what_it_lists_and_a_repeat_fetches_nothing(laptop):
    laptop.configure(STORAGE)
    listed = json.loads(laptop.run("--list", "--json")[0])
    assert (laptop.internet.requests, laptop.out.exists()) == ([], False)
    assert "kernel, initramfs and rootfs" in listed["notes"][0]
    fetched = with_status(laptop.fill(), "fetched")
    assert laptop.held() == {*fetched, CONFIG}
    images = {f"{VERSION}/{url.rpartition('/')[2]}" for url in laptop.releases.downloads}
    pxe = {name for name in images if "-live-" in name and not name.endswith(".iso")}
    assert fetched - {each["path"] for each in listed["files"]} == pxe
    assert all(path in laptop.run("--list", "--out", laptop.out)[0] for path in laptop.held())

    laptop.internet.requests.clear()
    assert with_status(laptop.fill(), "present") == fetched
    assert [laptop.internet.bytes_sent(part) for part in ("-live-", "qcow2", "blobs")] == [0, 0, 0]


def test_every_failure_is_named_at_once_and_the_rest_is_fetched(laptop):
    laptop.configure({"addons.x": {"chart": "https://charts.test/x", "version": "1.10"}})
    charts.publish(laptop.internet, "https://charts.test/x", "1.1", {})
    laptop.internet.publish(downloads.DEBIAN_IMAGE, b"another image")
    laptop.internet.withdraw(charts.HELM)
    printed, error = laptop.run("--out", laptop.out)
    assert "3 files of" in error
    for fault in (
        "has no version 1.10",
        "does not match its checksum",
        "amd64.tar.gz does not exist",
    ):
        assert fault in printed
    assert CONFIG in laptop.held()
    assert not [name for name in laptop.held() if "qcow2" in name or "partial" in name]


def test_a_changed_file_is_replaced_and_the_users_files_stay(laptop):
    laptop.fill()
    mine = {laptop.out / "notes.txt", laptop.out / VERSION / "mine.iso"}
    for file in mine:
        file.write_text("mine")
    [kernel] = (laptop.out / VERSION).glob("*kernel*")
    kernel.write_text("damaged")
    laptop.publish_cloud_image(b"the next build")
    for fault in ("truncate", "corrupt", "500"):
        laptop.internet.fail_once("kernel", fault)
    assert with_status(laptop.fill(), "fetched") == {f"{VERSION}/{kernel.name}", CLOUD_IMAGE}
    assert laptop.releases.is_kernel(kernel.read_bytes())
    assert {file.read_text() for file in mine} == {"mine"}


def test_a_killed_run_leaves_no_partial_file_under_its_name_and_is_resumed(laptop):
    is_killed, image = threading.Event(), os.urandom(100_000)
    laptop.publish_cloud_image(image)
    laptop.internet.fail_once("qcow2", "truncate")

    def hang_on_resume(_query, headers):
        if headers["Range"]:
            is_killed.wait()
        return Page(image)

    laptop.internet.serve(downloads.DEBIAN_IMAGE, hang_on_resume)
    variables = environment(laptop.directory, **laptop.internet.variables)
    with subprocess.Popen([*COMMAND, "mirror", "--out", laptop.out], env=variables) as run:
        wait_until(lambda: any(each.range for each in laptop.internet.requests), "a resume", 60)
        run.kill()
    is_killed.set()
    assert CLOUD_IMAGE not in laptop.held()
    laptop.internet.requests.clear()
    assert with_status(laptop.fill(), "fetched") == {CLOUD_IMAGE}
    assert (laptop.out / CLOUD_IMAGE).read_bytes() == image
    assert laptop.internet.bytes_sent("qcow2") == len(image) // 2


def test_a_mistake_about_the_folder_or_the_release_is_explained(laptop):
    assert "add --out DIR" in laptop.run()[1]
    assert "cannot be written" in laptop.run("--out", "Pulumi.lab.yaml")[1]
    assert laptop.run("--list", "--release", "../4")[1].startswith("--release: ")
    with writing_to(laptop.out):
        assert "another okd-infra mirror" in laptop.run("--out", laptop.out)[1]
    printed, error = laptop.run("--out", laptop.out, "--release", "4.21.0-okd-scos.99")
    assert "scos.99/sha256sum.txt does not exist" in printed
    assert error and "oc-mirror" not in printed


def test_an_installer_that_cannot_be_read_is_replaced_by_its_own_output(laptop, monkeypatch):
    monkeypatch.setattr(coreos_streams, "_streams", lambda _: ())
    assert "coreos print-stream-json" in laptop.run("--out", laptop.out)[0]
    stream = laptop.releases[VERSION]["stream"]
    (laptop.out / VERSION / "coreos-stream.json").write_text(json.dumps(stream))
    assert len(with_status(laptop.fill(), "fetched")) == 3


def test_a_stream_is_found_across_the_border_of_two_windows(laptop, monkeypatch):
    laptop.fill()
    [archive] = (laptop.out / VERSION).glob("openshift-install-*")
    monkeypatch.setattr(coreos_streams, "_WINDOW", 200)
    monkeypatch.setattr(coreos_streams, "_LARGEST_STREAM", 4000)
    found = coreos_streams.in_installer(archive, laptop.plan.settings.cluster)
    assert found == [laptop.releases[VERSION]["stream"]]


@pytest.mark.parametrize("line", ["{}  a.qcow2", "{} *a.qcow2", "SHA256 (a.qcow2) = {}"])
def test_both_formats_of_a_list_of_checksums(line):
    listed = f"# a.qcow2: 5 bytes\n{'0' * 64}  aa.qcow2\n{line.format('1' * 64)}\n"
    assert files.listed_checksum(listed.encode(), "https://a.test/a.qcow2", "") == "1" * 64
