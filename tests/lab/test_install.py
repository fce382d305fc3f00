"""The standard lab from an empty stack back to one. Each test goes on from the one before."""

import json
import tarfile

import pytest

from tests.lab.support import Rehearsal, api_answers, dial, is_served, resolve
from tests.testbed.waiting import wait_until

pytestmark = pytest.mark.lab
ZONE = "okd.lab.example"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    directory = tmp_path_factory.mktemp("lab")
    with Rehearsal("standard", directory, router_dhcp=True, real_firmware=["compute-1"]) as lab:
        lab.proxmox.add_foreign_vm(100, "neighbour", memory=1024)
        yield lab


@pytest.fixture(scope="module")
def stranger(lab):
    return lab.client("192.168.40.240")


def test_bad_config_fails_in_preview_with_every_problem(lab):
    with lab.edited({"controlPlane.memroy": "16GiB", "workers.compute.firstIp": "192.168.41.61"}):
        output = lab.refusal()
    assert "2 problems" in output
    assert "did you mean memory?" in output
    assert "VmLegacy" not in output


def test_a_host_with_a_wrong_clock_stops_the_update_before_any_vm(lab):
    lab.proxmox.hosts["pve"].clock_offset = -5 * 3600
    assert "clock" in lab.failed_up()
    lab.proxmox.hosts["pve"].clock_offset = 0
    assert lab.proxmox.vm_names == ["neighbour"]


def test_an_install_that_is_killed_resumes_with_the_same_certificates(lab):
    with lab.okd.hold("bootstrap") as hold:
        update = lab.start_up()
        hold.wait(600)
        update.wait_for("bootstrap: nodes")
        status = lab.status()
        lab.kill(update)
        with lab.edited({"bootstrap": False}):
            assert "has not finished an install" in lab.refusal()
        update = lab.start_up()
        update.wait_for("bootstrap: nodes")
    assert status["phase"] == "bootstrap"
    assert any("HTTP 500" in note for note in status["notes"])

    output = update.finish()
    assert update.returncode == 0, output
    assert "openshift-install" not in output
    assert "operators 34/34" in output
    lab.assert_converged()


def test_outputs_hold_a_kubeconfig_that_works(lab):
    outputs = lab.outputs()
    assert outputs["apiUrl"] == f"https://api.{ZONE}:6443"
    assert f"192.168.40.15 api.{ZONE}" in (advice := lab.say("console"))
    assert f"server=/{ZONE}/192.168.40.15" in advice
    assert "bootstrap false" in outputs["nextStep"]

    lab.say("kubeconfig")
    file = lab.project.directory / "kubeconfig"
    assert (file.read_text(), file.stat().st_mode & 0o777) == (outputs["kubeconfig"], 0o600)
    user = lab.client("192.168.40.241", resolver=lab.helper)
    listed = user.run(
        "oc", "--kubeconfig", file, "--cache-dir", lab.directory / "oc", "get", "nodes"
    )
    assert listed.stdout.count(" Ready ") == 6


def test_masters_take_no_workloads_beside_three_workers(lab):
    assert lab.okd.api.get("Scheduler", "cluster")["spec"]["mastersSchedulable"] is False


def test_nodes_are_no_longer_offered_an_install(lab):
    assert lab.ssh(lab.helper, "ls /var/www/okd-infra/offers") == ""


def test_a_stranger_gets_names_but_no_credentials(lab, stranger):
    assert resolve(stranger, lab.helper, f"anything.apps.{ZONE}") == [lab.helper]
    assert resolve(stranger, lab.helper, f"nobody.{ZONE}") == "NXDOMAIN"
    url = f"http://{lab.helper}:8080/ignition/bootstrap.ign"
    assert stranger.run("curl", "-so", "/dev/null", "-w", "%{http_code}", url).stdout == "403"
    with pytest.raises(OSError):
        dial(stranger, lab.helper, 22623)


def test_a_strangers_request_stays_pending_and_is_explained(lab):
    lab.okd.cluster.control_plane.file_csr("localhost")
    [pending] = lab.status()["pendingCsrs"]
    assert "got no name" in pending["objection"]


def test_the_flag_retires_the_bootstrap_node_and_cuts_no_connection(lab, stranger):
    connections = [dial(stranger, lab.helper, 6443) for _ in range(3)]
    assert all(map(is_served, connections))
    lab.pulumi("config", "set", "bootstrap", "false")
    with lab.vms_touched() as touched:
        output = lab.up()

    assert touched == {("bootstrap", "stop"), ("bootstrap", "destroy")}
    assert output.index("reloading haproxy") < output.index("bootstrap-vm deleting")
    assert "restarting" not in output
    assert all(map(is_served, connections))
    assert resolve(stranger, lab.helper, f"bootstrap.{ZONE}") == "NXDOMAIN"
    left = "sudo grep -rl 40.50 /etc/haproxy /etc/okd-infra; sudo find /var -name bootstrap.ign"
    assert lab.ssh(lab.helper, left, check=False) == ""
    assert [pending["node"] for pending in lab.status()["pendingCsrs"]] == ["localhost"]


def test_the_flag_set_back_brings_no_second_bootstrap_node(lab):
    with lab.edited({"bootstrap": True}), lab.vms_touched() as touched:
        assert "will not come back" in lab.up()
    assert touched == set()
    lab.up()


def test_an_update_without_changes_opens_no_connection(lab):
    before = lab.ssh_connections
    lab.up("--expect-no-changes")
    assert lab.ssh_connections == before


def test_a_change_to_one_file_restarts_its_daemon_alone(lab):
    lab.edit("network.ntpServers", ["time.lab.example"])
    output = lab.up()
    assert {line.split()[-1] for line in output.splitlines() if "starting" in line} == {"chrony"}
    assert "reloading" not in output


def test_everything_comes_back_after_a_power_cut_of_the_helper(lab, stranger):
    lab.vm("helper").cut_power()
    lab.vm("helper").start()
    wait_until(lambda: api_answers(stranger, lab.helper), "the API", 120)
    lab.wait_for_ssh(lab.helper)
    wait_until(
        lambda: "running" in lab.ssh(lab.helper, "systemctl is-system-running", check=False),
        "boot",
        60,
    )
    assert resolve(stranger, lab.helper, f"api.{ZONE}") == [lab.helper]
    findings = lab.say("doctor")
    assert "files: helper is as the last update left it" in findings
    assert "192.168.40.1 also answers" in findings


def test_ssh_and_oc_go_through_the_helper(lab):
    assert lab.say("ssh", "compute-2", "--", "hostname").strip() == "compute-2"
    assert lab.say("oc", "get", "node", "compute-3", "-o", "name").strip() == "node/compute-3"
    assert "not found" in lab.say("oc", "get", "node", "a; touch x", check=False)


def test_no_secret_is_in_state_logs_output_or_the_support_archive(lab):
    lab.say("gather", "--out", "support.tar.gz")
    with tarfile.open(lab.project.directory / "support.tar.gz") as archive:
        gathered = {entry.name: archive.extractfile(entry).read().decode() for entry in archive}
    assert "compute-1" in gathered["okd-infra/helper/cluster/nodes.txt"]
    stored = [file for file in lab.project.backend.rglob("*") if file.is_file()]
    places = {
        "state": "".join(file.read_text(errors="replace") for file in stored),
        "stack file": lab.project.stack_file.read_text(),
        "output": "".join(lab.printed),
        "archive": json.dumps(gathered),
        "logs": lab.ssh(lab.helper, "sudo journalctl --merge; sudo grep -rah '' /var/log/nginx"),
    }
    secrets = lab.secret_values()
    assert [(s, p) for s in secrets for p in places if secrets[s] in places[p]] == []


def test_destroy_needs_no_helper_and_leaves_only_what_was_there(lab):
    lab.vm("helper").cut_power()
    lab.assert_destroy_leaves_nothing(foreign=["neighbour"])


def test_the_flag_on_an_empty_stack_is_refused(lab):
    assert "pulumi config set okd-infra:bootstrap true" in lab.refusal()
