"""A new sshPrivateKey goes into place with no VM replaced, and the old one then opens nothing."""

import json
import sys

import pytest

from okd_infra.config.keys import new_private_key, public_half
from tests.lab import released
from tests.lab.support import Rehearsal
from tests.testbed.waiting import wait_until

pytestmark = [pytest.mark.lab, pytest.mark.soak]
COLLEAGUE = public_half(new_private_key())
SETTINGS = {
    "controlPlane.count": 1,
    "workers.compute.count": 1,
    "cluster.sshKeys": [COLLEAGUE],
    "certificates.mode": "private",
    "helper.imageCache": True,
    "backup": {"keep": 3},
}
NODES = "control-plane-1", "compute-1"
CACHE_CERTIFICATE = "sudo cat /etc/okd-infra/image-cache.pem"
OPENS = """\
import json, sys
from okd_infra.remote import ssh
login, key, node = json.load(sys.stdin)
with ssh.shell(ssh.Login(*login), key, None) as shell:
    shell.run(["true"], node=node and ssh.Peer(*node))
"""


def machines_opened_by(lab, key):
    """The helpers by a login. The nodes by their sshd's own answer, as a helper may bar the way."""
    opened = set()
    for helper in lab.plan.helpers:
        login = [helper.name, str(helper.ip), lab.plan.settings.helper.user, None]
        tried = lab.project.run(
            sys.executable, "-c", OPENS, stdin=json.dumps([login, key, None]), check=False
        )
        assert not tried.returncode or "Permission denied" in tried, tried
        opened |= set() if tried.returncode else {helper.name}
    return opened | nodes_listing(lab, public_half(key))


def nodes_listing(lab, public_key):
    path = ".ssh/authorized_keys.d/ignition"
    nodes = {node.name for node in lab.plan.nodes if lab.vm_name(node.name) in lab.proxmox.vm_names}
    if "bootstrap" in nodes and not has_sshd(lab, "bootstrap"):
        nodes.remove("bootstrap")  # it is off, or was created again after the install and is blank
    return {name for name in nodes if public_key in lab.say("ssh", name, "--", "cat", path)}


def has_sshd(lab, node):
    return "stdio forwarding failed" not in lab.say("ssh", node, "--", "true", check=False)


def on_helper(lab, line):
    return lab.say("ssh", "helper", "--", line)


def set_new_key(lab):
    old = lab.secrets["sshPrivateKey"]
    lab.secrets["sshPrivateKey"] = new_private_key()
    lab.set_secret("sshPrivateKey", lab.secrets["sshPrivateKey"])
    return old


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Rehearsal("minimal", tmp_path_factory.mktemp("lab"), SETTINGS) as lab:
        lab.up()
        yield lab


def lasting(lab):
    return lab.outputs()["certificateAuthority"], on_helper(lab, CACHE_CERTIFICATE)


def test_it_is_refused_beside_the_removal_of_a_worker(lab):
    with lab.edited({"workers.compute.count": 0}):
        lab.set_secret("sshPrivateKey", new_private_key())
        assert "in the same edit that removes compute-1" in lab.refusal()


def test_a_rotation_that_is_killed_and_changed_again_leaves_only_the_last_key(lab):
    before, backups = lasting(lab), lab.say("backup", "--list")
    lab.say("backup", "--out", "before")
    first = set_new_key(lab)
    assert machines_opened_by(lab, first) == {"helper", "bootstrap", *NODES}

    with lab.no_vm_touched():
        with lab.okd.hold("keys") as hold:
            update = lab.start_up()
            hold.wait()
            lab.kill(update)
            assert "control-plane-1" in lab.say("ssh", "control-plane-1", "--", "hostname")
        second = set_new_key(lab)
        lab.up()

    assert machines_opened_by(lab, first) == machines_opened_by(lab, second) == set()
    assert machines_opened_by(lab, lab.secrets["sshPrivateKey"]) == {"helper", "bootstrap", *NODES}
    assert nodes_listing(lab, COLLEAGUE) == {"bootstrap", *NODES}
    assert (lasting(lab), lab.say("backup", "--list")) == (before, backups)
    assert "PRIVATE KEY" not in json.dumps(lab.outputs())
    lab.up("--expect-no-changes")
    lab.first_key = first


def test_a_restore_brings_no_old_key_back(lab):
    lab.edit("bootstrap", False)
    lab.up()
    lab.okd.cluster.spread_etcd()
    lab.say("restore", "before", "--yes")
    assert machines_opened_by(lab, lab.first_key) == set()
    assert machines_opened_by(lab, lab.secrets["sshPrivateKey"]) == {"helper", *NODES}


def test_the_cas_outlast_a_new_helper_and_the_loss_of_the_state(lab):
    before = lasting(lab)
    lab.vm("helper").destroy()
    lab.up("--refresh")
    assert lasting(lab) == before
    lab.say("backup", "--scheduled")
    lab.up("--replace", lab.urn("cluster-helper-vm"))
    assert lasting(lab) == before

    lab.pulumi("stack", "rm", "--force", "--yes", "--preserve-config")
    lab.pulumi("stack", "init", "lab")
    size = lab.vm("helper").disks["scsi0"].size
    with lab.vms_touched() as touched:
        lab.say("adopt", "--yes")
    # The provider sets the size of every disk that it believes to have imported.
    assert {action for _, action in touched - {("helper", "resize")}} <= {"configure"}
    assert lab.vm("helper").disks["scsi0"].size == size
    assert lasting(lab) == before
    lab.say("backup", "--out", "after")
    lab.up("--expect-no-changes")
    lab.assert_destroy_leaves_nothing()


def test_both_of_two_helpers_take_the_new_key(tmp_path):
    helpers = {"count": 2, "firstIp": "192.168.40.15"}
    changes = {"controlPlane.count": 1, "helper": helpers, "loadBalancer.vip": "192.168.40.5"}
    with Rehearsal("minimal", tmp_path, changes) as lab:
        lab.up()
        old = set_new_key(lab)
        with lab.no_vm_touched():
            lab.up()
        assert machines_opened_by(lab, old) == set()
        everyone = {"helper", "helper-2", "bootstrap", "control-plane-1"}
        assert machines_opened_by(lab, lab.secrets["sshPrivateKey"]) == everyone


def test_a_silent_bootstrap_node_holds_up_neither_a_rotation_nor_a_restore(tmp_path):
    warning = "bootstrap does not answer, so it may still take an old key"
    with Rehearsal("minimal", tmp_path, {"controlPlane.count": 1}) as lab:
        lab.up()
        lab.okd.cluster.spread_etcd()
        lab.vm("bootstrap").cut_power()
        old = set_new_key(lab)
        assert warning in lab.up()
        assert machines_opened_by(lab, old) == set()
        lab.say("backup", "--out", "rotated")
        assert warning in lab.say("restore", "rotated", "--yes")

        lab.vm("bootstrap").start()
        wait_until(lambda: has_sshd(lab, "bootstrap"), "the node's sshd", 60)
        assert machines_opened_by(lab, old) == {"bootstrap"}
        lab.edit("network.ntpServers", ["time.lab.example"])
        assert warning not in lab.up()
        assert machines_opened_by(lab, old) == set()

        lab.vm("bootstrap").cut_power()
        lab.edit("bootstrap", False)
        assert warning not in lab.up()


def test_an_existing_helper_keeps_other_keys_and_the_old_ones_restriction(tmp_path):
    helper = {"existing": True, "ip": "192.168.40.15", "user": "admin"}
    with Rehearsal("minimal", tmp_path, {"controlPlane.count": 1, "helper": helper}) as lab:
        lab.start_unmanaged_machine(lab.helper)
        lab.up()
        file = ".ssh/authorized_keys"
        on_helper(lab, f"sed -i 's/^/no-X11-forwarding /' {file}; printf '{COLLEAGUE}' >>{file}")
        old = set_new_key(lab)
        lab.edit("bootstrap", False)
        lab.up()
        new = lab.secrets["sshPrivateKey"]
        assert machines_opened_by(lab, old) == set()
        assert machines_opened_by(lab, new) == {"helper", "control-plane-1"}
        lines = on_helper(lab, f"cat {file}").splitlines()
        assert lines == [COLLEAGUE, f"no-X11-forwarding {public_half(new)}"]
        lab.assert_destroy_leaves_nothing()


def test_a_stack_that_rotated_under_0_2_0_is_brought_in_line(tmp_path):
    with Rehearsal("minimal", tmp_path, SETTINGS) as lab:
        lab.edit("backup", None)
        with released.running("0.2.0", lab):
            lab.up()
            installed = lasting(lab)
            old = set_new_key(lab)
            lab.edit("bootstrap", False)
            lab.up()
            assert lasting(lab) != installed
        assert machines_opened_by(lab, old) == set(NODES)
        with lab.no_vm_touched():
            lab.up()
        assert machines_opened_by(lab, old) == set()
        assert lasting(lab) == installed
        assert "PRIVATE KEY" not in json.dumps(lab.outputs())
        lab.up("--expect-no-changes")
