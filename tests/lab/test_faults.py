"""The fault table. Every row ends with the one cluster that was begun, and nothing left to do."""

import pytest

from tests.lab.support import Rehearsal
from tests.testbed.waiting import wait_until

pytestmark = [pytest.mark.lab, pytest.mark.soak]


@pytest.fixture
def lab(tmp_path):
    with Rehearsal("standard", tmp_path, {"workers.compute.count": 2}) as lab:
        yield lab
        lab.up()
        lab.assert_converged()


def test_pulumi_is_killed_in_each_phase(lab):
    holds = [lab.okd.hold(phase) for phase in ("boot", "bootstrap", "join", "operators")]
    for sign in (
        "contact creating",
        "installing chrony",
        "configure creating",
        "openshift-install",
    ):
        update = lab.start_up()
        update.wait_for(sign)
        lab.kill(update)
    for hold in holds:
        with hold:
            update = lab.start_up()
            update.wait_for("converge creating")
            hold.wait()
            lab.kill(update)


def test_pulumi_is_killed_while_it_creates_vms(lab):
    update = lab.start_up()
    wait_until(lambda: len(lab.proxmox.vm_names) > 2, "node VMs", 300, interval=0.01)
    lab.kill(update)
    assert "into the state" in lab.say("repair")


def test_a_setting_is_mended_before_any_node_has_booted(lab):
    with lab.okd.hold("boot"):
        update = lab.start_up()
        update.wait_for("waiting for the API")
        lab.kill(update)
        lab.okd.publish("4.21.0-okd-scos.12")
        lab.edit("cluster.version", "4.21.0-okd-scos.12")
        update = lab.start_up()
        update.wait_for("waiting for the API")
    assert "openshift-install create" in update.finish()
    assert update.returncode == 0, update.output


def test_ssh_is_cut_while_files_are_applied(lab):
    update = lab.start_up()
    update.wait_for("restarting chrony")
    assert lab.cut_ssh()
    update.finish()
    assert update.returncode


def test_the_helper_loses_power_during_the_install(lab):
    with lab.okd.hold("bootstrap") as hold:
        update = lab.start_up()
        hold.wait()
        lab.vm("helper").cut_power()
        lab.vm("helper").start()
        lab.wait_for_ssh(lab.helper)
    update.finish()


def test_downloads_are_truncated_or_corrupt(lab):
    lab.internet.fail_once("openshift-client", "truncate")
    lab.internet.fail_once("openshift-install", "corrupt")
    lab.internet.fail_once("rootfs", "500")
    lab.up()

    def statuses(name):
        return [r.status for r in lab.internet.requests if name in r.url and r.status != 302]

    assert statuses("openshift-client") == [200, 206]
    assert statuses("openshift-install") == [200, 200]
    assert statuses("rootfs") == [500, 200]


def test_the_helpers_disk_is_full(lab):
    lab.internet.withdraw(url := next(u for u in lab.okd.releases.downloads if "client" in u))
    assert "does not exist. Check cluster.version" in lab.failed_up()
    lab.internet.publish(url, lab.okd.releases.downloads[url])
    with lab.full_disk(lab.helper, leave_mib=5):
        assert "disk is full" in lab.failed_up()


def test_a_daemon_rejects_its_config_or_cannot_run_with_it(lab):
    lab.up()
    before = lab.ssh(
        lab.helper, "cat /etc/haproxy/haproxy.cfg /etc/okd-infra/hosts /etc/dnsmasq.conf"
    )
    lab.edit("bootstrap", False)
    lab.ssh(lab.helper, "sudo sed -i s/^haproxy:/gone:/ /etc/passwd /etc/group")
    assert "haproxy -c -f" in lab.failed_up()
    lab.ssh(lab.helper, "sudo sed -i s/^gone:/haproxy:/ /etc/passwd /etc/group")

    # This one passes the checker, and only fails when dnsmasq starts.
    unit = "/run/systemd/system/dnsmasq.service.d"
    fails = "[Service]\nExecStartPre=!/bin/sh -c '! grep -q 192.168.40.9 /etc/dnsmasq.conf'\n"
    lab.ssh(
        lab.helper,
        f"sudo mkdir {unit}; sudo tee {unit}/x.conf; sudo systemctl daemon-reload",
        stdin=fails,
    )
    with lab.edited({"dns.forwarders": ["192.168.40.1", "192.168.40.9"]}):
        assert "dnsmasq does not run with its new files" in lab.failed_up()
    after = lab.ssh(
        lab.helper, "cat /etc/haproxy/haproxy.cfg /etc/okd-infra/hosts /etc/dnsmasq.conf"
    )
    assert after == before
    assert lab.ssh(lab.helper, "systemctl is-active dnsmasq") == "active\n"
    assert "okd-bootstrap" in lab.proxmox.vm_names


def test_proxmox_answers_500_times_out_on_a_lock_and_fails_a_start(lab):
    lab.proxmox.fail("POST .*/qemu", "500", times=5)
    lab.failed_up()
    lab.proxmox.clear_faults()
    node = lab.plan.control_plane[1].vm_id
    lab.proxmox.fail(
        f"POST .*/{node}/status/start", "task", times=9, log=["kvm: no memory", "exit 1"]
    )
    lab.proxmox.fail("POST .*/qemu", "lock", times=1)
    assert "kvm: no memory" in lab.failed_up()
    lab.proxmox.clear_faults()


def test_a_time_out_names_the_node_and_what_it_has_not_done(lab):
    with lab.edited({"cluster.installTimeout": "45s"}), lab.okd.hold("join"):
        output = lab.failed_up()
    assert "gave up after" in output
    assert "compute-1 has asked for no certificate" in output
    with lab.edited({"workers.compute.firstIp": "192.168.40.71"}):
        assert "the address of compute-1 was 192.168.40.61" in lab.failed_up()
    with lab.edited({"cluster.name": "other"}), lab.vms_touched() as touched:
        assert "holds the only copy of the credentials" in lab.failed_up()
    assert touched == set()
