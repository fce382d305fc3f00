"""Checks, steps and `init` against a real libvirtd."""

import json
import subprocess
from collections import defaultdict
from pathlib import Path

import pytest

from okd_infra.cli.interviews.interview import Interview
from okd_infra.errors import UserError
from okd_infra.hypervisors import cpu
from okd_infra.hypervisors.libvirt import checks, helper_image, xml
from okd_infra.hypervisors.libvirt.virsh import Virsh
from okd_infra.live.steps import run as run_step
from tests.hypervisors.libvirt import bench
from tests.testbed.site.ssh import KeyPair
from tests.testbed.tools import find
from tests.testbed.waiting import wait_until

SMALL = "controlPlane.memory: 2GiB, preflight.skip: [cpu, memory]"
VM = "cluster-node-control-plane-1-vm"
DEFAULT_NETWORK = (
    "<network><name>default</name><ip address='%s' netmask='255.255.255.0'/></network>"
)


@pytest.fixture
def host(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    with bench.host(tmp_path) as host:
        yield host


def errors(host, changes=""):
    found = bench.access(host, f"{SMALL}, {changes}").hypervisor.check(before_install=True)
    return [finding for finding in found if finding.level == "error"]


def test_each_fault_of_the_host_is_named_and_its_fix_works(host):
    assert errors(host) == []
    [missing] = errors(host, "libvirt.pool: fast")
    host.shell(missing.fix.partition("run on the host: ")[2])
    host.virsh("pool-destroy", "fast")
    [inactive] = errors(host, "libvirt.pool: fast")
    host.shell(inactive.fix.partition("run on the host: ")[2])
    assert errors(host, "libvirt.pool: fast") == []

    assert [f.message for f in errors(host, "libvirt.bridge: br9")] == [
        "the host has no bridge br9"
    ]
    host.virsh("net-define", "/dev/stdin", stdin=DEFAULT_NETWORK % "192.168.7.1")
    assert "of libvirt's network default" in errors(host, "libvirt.bridge: ")[0].message
    mac = bench.access(host).plan.helpers[0].mac
    host.add_foreign("copy", f"<interface type='user'><mac address='{mac}'/></interface>")
    assert [f.message for f in errors(host)] == [f"MAC {mac} of helper is taken by copy"]
    assert "memory" in {f.check for f in errors(host, "preflight.skip: [], helper.memory: 9TiB")}


def test_the_cpu_is_judged_as_by_the_kernels_flags(host):
    cluster, flags = bench.access(host).plan.settings.cluster, Path("/proc/cpuinfo").read_text()
    by_kernel = cpu.too_old(cluster, "the host", "", set(flags.split()))
    assert bool(checks.too_old(Virsh(host.uri), cluster)) == bool(by_kernel)


def test_a_step_touches_only_the_domain_that_it_made(host, monkeypatch):
    request = bench.requests(bench.access(host, SMALL))[VM]
    host.add_foreign(name := request["birth"]["name"])
    with pytest.raises(UserError, match="somebody else has just made"):
        run_step("make-vm", request)
    run_step("delete-vm", request)
    assert host.leftovers() == [name]
    host.virsh("undefine", name)

    made = run_step("make-vm", request)
    run_step("delete-vm", request | {"owner": "another"})
    host.virsh("destroy", name)
    monkeypatch.setenv("PULUMI_COMMAND_STDOUT", json.dumps(made))
    assert run_step("make-vm", request) == made
    assert host.domains("--inactive") == [name]

    theirs = host.virsh("vol-create-as", "default", "theirs", "1M") or host.pool / "theirs"
    host.virsh("attach-disk", name, theirs, "vdb", "--config")
    host.virsh("desc", name, "--config", "--new-desc", "erased")
    run_step("delete-vm", request)
    assert host.leftovers() == ["theirs"]


def test_a_domain_that_cannot_start_leaves_nothing(host):
    request = bench.requests(bench.access(host, f"{SMALL}, libvirt.bridge: br9"))[VM]
    with pytest.raises(UserError, match="br9"):
        run_step("make-vm", request)
    assert host.leftovers() == []


def test_init_offers_the_pool_and_a_free_network(host):
    host.virsh("net-define", "/dev/stdin", stdin=DEFAULT_NETWORK % "192.168.126.1")
    host.add_foreign("okd-helper")
    flags = defaultdict(lambda: None, libvirt=host.uri, release="4.21.0-okd-scos.11")
    given, secrets = Interview(flags, takes_defaults=True).conduct(None, None, insecure=False)
    assert given["libvirt"] == {"uri": host.uri, "pool": "default"}
    assert (given["cluster"]["name"], given["network"]["cidr"]) == ("okd2", "192.168.127.0/24")
    assert list(secrets) == ["sshPrivateKey"]
    assert "range" not in given["network"]
    flags |= {"bridge": "br0", "network": "192.168.1.0/24"}
    given, _ = Interview(flags, takes_defaults=True).conduct(None, None, insecure=False)
    assert given["network"]["range"] == "192.168.1.10-192.168.1.39"


def test_it_is_reached_by_ssh_and_says_when_it_is_not(host, tmp_path):
    key = KeyPair(tmp_path / "key")
    (tmp_path / "authorized").write_text(key.public)
    uri = f"qemu+ssh://root@127.0.0.1:2222/system?keyfile={key.path}&no_verify=1"
    with host.namespace.entered(), pytest.raises(UserError, match="libvirt does not answer"):
        Virsh(uri).run("version")
    options = f"AuthorizedKeysFile={tmp_path}/authorized", "StrictModes=no", "PidFile=none"
    sshd = find("sshd"), "-f", "/dev/null", "-p", 2222, "-h", key.path
    host.shell("mkdir -p /run/sshd")
    subprocess.run(host.command(*sshd, *(f"-o{option}" for option in options)), check=True)
    wait_until(lambda: ":2222" in host.namespace.run("ss", "-Hltn").stdout, "sshd")
    with host.namespace.entered():
        access = bench.access(host, f"{SMALL}, libvirt.uri: '{uri}'")
        run_step("make-vm", bench.requests(access)[VM])
        assert list(access.hypervisor.vms()) == ["control-plane-1"]


def test_only_a_whole_qcow2_image_is_taken(tmp_path):
    def create(name, *options):
        subprocess.run(["qemu-img", "create", "-q", *options, tmp_path / name, "1M"], check=True)
        return (tmp_path / name).as_uri()

    good = create("good", "-f", "qcow2")
    helper_image.download(good, None, tmp_path / "copy")
    with pytest.raises(UserError, match="has the checksum"):
        helper_image.download(good, "0" * 64, tmp_path / "copy")
    for url in create("raw"), create("backed", "-f", "qcow2", "-F", "qcow2", "-b", "good"):
        with pytest.raises(UserError, match="not a standalone qcow2 image"):
            helper_image.download(url, None, tmp_path / "copy")


def test_every_disk_has_a_target_of_its_own():
    assert len({xml.CD_DRIVE, *map(xml.target, range(30))}) == 31


def test_the_network_comes_back_with_a_new_domain_and_goes_with_the_last(host):
    access = bench.access(host, f"{SMALL}, libvirt.bridge: ")
    given, tag = bench.requests(access), access.plan.tag
    requests = given[VM], given[VM.replace("-1-", "-2-")]
    for request in requests:
        run_step("make-vm", request)
        assert host.virsh("net-list", "--name") == tag
        host.virsh("net-destroy", tag)
    run_step("sweep", given["cluster-sweep"])
    for request in requests:
        assert tag in host.leftovers()
        run_step("delete-vm", request)
    assert host.leftovers() == []
