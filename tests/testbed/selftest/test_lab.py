"""The lab reproduces the traps that the product has to find its way round.

The tests share one helper, and each leaves it running.
"""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.testbed.lab import Lab
from tests.testbed.site import downloads

pytestmark = pytest.mark.lab

PROGRAM = Path(__file__).with_name("program.py").read_text()
HELPER = "192.168.40.5"
STACK = {
    "proxmox": {"endpoint": "https://pve.lab.example:8006/"},
    "network": {"cidr": "192.168.40.0/24"},
}
BOOTED = "{ cloud-init status --wait || test $? = 2; }"
HOST_KEY = "cat /etc/ssh/ssh_host_ed25519_key.pub"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Lab(STACK, tmp_path_factory.mktemp("lab"), program=PROGRAM) as lab:
        up(lab, remote={"booted": {"create": BOOTED}})
        yield lab


def up(lab, *, check=True, **settings):
    """Update to the plain stack with these settings."""

    def replace(current):
        for key in ("vm", "ignore", "deleteFirst", "remote", "local"):
            current.pop(key, None)
        current.update(settings, publicKey=lab.ssh_key.public)

    lab.edit(replace)
    return lab.pulumi("up", "--skip-preview", check=check)


def test_the_helper_is_stock_and_its_packages_come_from_the_mirror(lab):
    assert lab.ssh(HELPER, "ls /usr/sbin/haproxy /usr/sbin/qemu-ga", check=False) == ""
    lab.ssh(HELPER, "sudo apt-get update -qq && sudo apt-get install -qq nfs-kernel-server")
    assert lab.mirror.bytes_sent("nfs-kernel-server") > 0
    assert ":2049" in lab.ssh(HELPER, "ss -ltn")
    assert lab.internet.bytes_sent(downloads.DEBIAN_NAME) > 0


def test_cloud_init_frowns_on_what_proxmox_writes(lab):
    status = lab.ssh(HELPER, "cloud-init status --long; echo exit $?")
    assert "'user' of type string is deprecated" in status
    assert status.endswith("exit 2\n")


def test_commands_update_and_triggers_undo_the_new_work(lab):
    command = {"create": "echo create >>log", "delete": "echo delete >>log", "triggers": [1]}
    up(lab, remote={"step": command})
    up(lab, remote={"step": command | {"stdin": "changed"}})
    assert lab.ssh(HELPER, "cat log").split() == ["create", "create"]
    up(lab, remote={"step": command | {"triggers": [2]}})
    assert lab.ssh(HELPER, "cat log").split()[2:] == ["create", "delete"]


def test_commands_leak_and_fail_as_the_real_ones_do(lab):
    wrong_key = {"host_key": lab.ssh_key.public, "dial_error_limit": 0}
    pinned = {"host_key": lab.ssh(HELPER, HOST_KEY)}
    commands = {
        "echoes": {"create": "cat", "stdin": "shown\n", "connection": pinned},
        "keeps": {"create": "cat >/dev/null", "stdin": "hidden"},
        "fails": {"create": "sleep 2; echo $((6 * 7)); exit 3", "logging": "none"},
        "impostor": {"create": "true", "connection": wrong_key},
        "variable": {"create": "true", "environment": {"NAME": "value"}},
    }
    lab.edit("remote", commands)
    lab.edit("local", {"here": {"create": "cat; echo $WHO", "environment": {"WHO": "local"}}})
    output = lab.pulumi("up", "--skip-preview", "--continue-on-error", check=False)

    assert 'Process exited with status 3: running "sleep 2; echo $((6 * 7))' in output
    assert "42" in output.split()
    assert "host key mismatch" in output
    assert 'could not set environment variable "NAME"' in output
    state = json.dumps(lab.state())
    assert '"stdout": "shown"' in state
    assert '"stdout": "local"' in state
    assert '"stdin": "hidden"' not in state
    assert "PRIVATE KEY" not in state


def test_a_change_of_size_reboots_unless_told_not_to(lab):
    before = len(lab.proxmox.actions("helper"))
    output = up(lab, vm={"memory": {"dedicated": 3072}, "reboot_after_update": False})
    assert "a reboot is required" not in output  # the bridge hides that warning
    assert lab.proxmox.vm("helper").pending == {"memory": "3072"}

    lab.ssh(HELPER, "touch survivor")
    up(lab)
    actions = lab.proxmox.actions("helper")[before:]
    assert actions == ["configure", "configure", "shutdown", "start"]
    lab.wait_for_ssh(HELPER)
    assert lab.ssh(HELPER, "ls survivor") == "survivor\n"


def test_new_cloud_init_data_makes_new_host_keys_unless_it_is_ignored(lab):
    key = lab.ssh(HELPER, HOST_KEY)
    up(lab, vm={"initialization": {"interface": "scsi2"}}, ignore=["initialization", "disks"])
    assert "scsi1" in lab.proxmox.vm("helper").next_config

    vm = lab.proxmox.vm("helper")
    vm.configure({"searchdomain": "other.example"})
    vm.cut_power()
    vm.start()
    lab.wait_for_ssh(HELPER)
    assert lab.ssh(HELPER, HOST_KEY) != key


def test_a_full_disk(lab):
    write = "sudo dd if=/dev/zero of=/var/tmp/file bs=1M count=8 2>&1; sudo rm -f /var/tmp/file"
    with lab.full_disk(HELPER, leave_mib=1):
        assert "No space left" in lab.ssh(HELPER, write)
    assert "8+0 records out" in lab.ssh(HELPER, write)


def test_the_internet_serves_ranges_and_faults(lab):
    url = "https://files.example/data"
    lab.internet.publish(url, b"0123456789")
    lab.internet.fail_once("data", "truncate")
    lab.internet.fail_once("data", "500")
    fetch = f"curl -s {url}; echo; curl -s {url}; curl -s --range 5- {url}"
    assert lab.ssh(HELPER, fetch).splitlines() == ["01234", "try again", "56789"]


def test_ssh_can_be_cut_under_a_command(lab):
    lab.edit("remote", {"long": {"create": "echo under way; sleep 60"}})
    before = lab.ssh_connections
    update = lab.start_pulumi("up", "--skip-preview")
    update.wait_for("under way")
    assert lab.cut_ssh() == lab.ssh_connections - before == 1
    assert "exited without exit status" in update.finish()


def test_a_vm_deleted_by_hand_returns_after_a_refresh_with_only_a_new_uuid(lab):
    up(lab)
    uuid = lab.outputs()["uuid"]
    lab.proxmox.vm("helper").destroy()
    lab.pulumi("preview", "--expect-no-changes")
    lab.pulumi("up", "--skip-preview", "--refresh")
    assert lab.outputs()["uuid"] != uuid
    lab.wait_for_ssh(HELPER)


def test_disks_always_differ_and_an_update_starts_a_vm_that_was_off(lab):
    lab.proxmox.vm("helper").cut_power()
    assert "[diff: ~disks]" in up(lab, ignore=[])
    assert lab.proxmox.vm("helper").running


def test_a_replacement_takes_the_old_vm_for_the_new_one_and_then_deletes_it(lab):
    up(lab)
    [urn] = [r["urn"] for r in lab.state()["resources"] if r["type"].endswith("VmLegacy")]
    lab.pulumi("up", "--skip-preview", "--replace", urn)
    assert lab.proxmox.vm_names == []
    lab.pulumi("up", "--skip-preview", "--refresh")


def test_a_vm_that_names_no_cd_drive_asks_for_the_hosts(lab):
    output = up(lab, vm={"vm_id": 4007, "cdrom": None}, check=False)
    assert "Permission check failed (/, Sys.Console)" in output


def test_a_failed_start_is_finished_next_time(lab):
    lab.proxmox.fail("POST .*/qemu", "lock")
    lab.proxmox.fail("POST .*/start", "task", log=["kvm: out of luck", "QEMU exited with code 1"])
    assert "out of luck" in up(lab, vm={"vm_id": 4006}, deleteFirst=True, check=False)
    assert lab.proxmox.actions("helper")[-4:] == ["stop", "destroy", "create", "resize"]
    up(lab, vm={"vm_id": 4006})
    assert lab.proxmox.vm(4006).running


def test_inputs_are_checked_against_the_sdk(lab):
    output = up(lab, vm={"cpu": {"cores": "two"}}, check=False)
    assert re.search("cores.*(expected integer|invalid syntax)", output)  # the stand-in, the bridge


def test_a_second_lab_runs_beside_it_and_leaves_nothing(lab, tmp_path):
    def namespaces():
        return {path.name for path in Path("/run/netns").glob(f"okdlab-{os.getpid()}-*")}

    before = namespaces()
    stack = STACK | {
        "helper": {"jumpHost": "hop@jump.lab.example"},
        "cluster": {"proxy": {"https": "http://proxy.lab.example:3128"}},
    }
    with Lab(stack, tmp_path, program=PROGRAM) as other:
        fetch = "curl -so /dev/null -w '%{http_code} ' -m 1 https://quay.io/v2/"
        other.start_unmanaged_machine("192.168.40.6")
        codes = other.ssh("192.168.40.6", f"{fetch}; {fetch} -m 30 -x proxy.lab.example:3128")
        assert codes.split() == ["000", "401"]

        command = {"create": "hostname", "connection": {"host": "192.168.40.6"}}
        up(other, vm={"started": False}, remote={"name": command})
        assert other.outputs()["name"] == "existing"
    assert namespaces() == before
    processes = subprocess.run(["pgrep", "-f", str(tmp_path)], capture_output=True, text=True)
    assert processes.stdout == ""
