"""`make acceptance` in the rehearsal lab, as the owner of a real host runs it."""

import os
import re
import shlex
import signal

import pytest

from tests.lab import extras
from tests.lab.support import Rehearsal
from tests.testbed.tools import CHECKOUT
from tests.testbed.waiting import wait_until

pytestmark = [pytest.mark.lab, pytest.mark.soak]
NAS, FOREIGN = "192.168.40.5", "mail"
STEPS = "doctor install bootstrap pvc login grow replace restore repeat destroy"


def init(lab, *flags):
    """Has `okd-infra init` make the project and the stack, in an empty folder."""
    lab.pulumi("stack", "rm", "--yes")
    for name in ("Pulumi.yaml", "__main__.py", ".venv"):
        (lab.project.directory / name).unlink()
    lab.project.environment["PROXMOX_VE_API_TOKEN"] = lab.secrets["proxmoxToken"]
    place = "--endpoint", lab.stack.get("proxmox.endpoint"), "--network", str(lab.network.subnet)
    key = "--ssh-key", str(lab.ssh_key.path)
    lab.say("init", "--yes", "--release", lab.stack.get("cluster.version"), *place, *key, *flags)
    del lab.project.environment["PROXMOX_VE_API_TOKEN"]


def start(lab, answer="y\n"):
    variables = "STACK=lab", f"PROJECT_DIR={lab.project.directory}"
    make = "make", "-C", str(CHECKOUT), "acceptance", *variables
    return lab.project.start(*make, stdin=answer, echo=True)


def project_files(lab):
    files = filter(os.path.isfile, lab.project.directory.iterdir())
    return {file.name: file.read_bytes() for file in files if file.name != ".gitignore"}


def report_of(lab):
    [file] = lab.project.directory.glob("okd-acceptance-*.md")
    return file.read_text()


def outcomes(report):
    return dict(re.findall(r"(?m)^\| ([a-z]+) \| ([\w ]+) \| [\d:]* \|", report))


def run_to_the_end(lab, last_install_step):
    """Returns the report, once it is seen to hold no secret and the run to have left nothing."""
    lab.run_jobs()
    lab.proxmox.add_foreign_vm(100, FOREIGN)
    before, run = project_files(lab), start(lab)
    run.wait_for(f"== {last_install_step}:", 1200)
    seen = run.output.rindex("== ")
    wait_until(lambda: run.poll() or "--check" in run.output[seen:], "the update", 1200)
    assert run.poll() is None, f"{run.output}\n{lab.okd.describe()}"
    # A real cluster has had an etcd member on each node all along.
    os.killpg(run.pid, signal.SIGSTOP)
    lab.okd.cluster.spread_etcd()
    secrets = lab.secret_values()
    os.killpg(run.pid, signal.SIGCONT)

    run.wait_for("== grow:", 1200)
    [copy] = lab.project.directory.glob("okd-acceptance-*.yaml")
    key = "--config-file", copy.name, "--path", "okd-infra:adminPasswords.acceptance"
    secrets["admin"] = lab.pulumi("config", "get", *key).strip()
    secrets["passphrase"] = lab.project.environment["PULUMI_CONFIG_PASSPHRASE"]
    secrets |= {name: t.text.partition("=")[2] for name, t in lab.proxmox.other_tokens.items()}
    output, report = run.finish(), report_of(lab)

    assert run.returncode == 0, f"{output}\n{lab.okd.describe()}"
    assert [name for name, value in secrets.items() if value in report] == []
    assert not re.search("sha256~|PRIVATE KEY", report + output)
    assert lab.okd.cluster.oauth.logins.count("acceptance") >= 2  # the update's, and the run's
    assert lab.okd.cluster.etcd.restores == 1
    assert (lab.proxmox.vm_names, lab.proxmox.files()) == ([FOREIGN], [])
    assert not lab.state().get("resources")
    assert {k: v for k, v in project_files(lab).items() if not k.endswith(".md")} == before
    assert not list(lab.project.directory.glob("*-backup"))
    assert f"{lab.proxmox.version}" in report
    return report


@pytest.mark.timeout(2400)
def test_three_nodes_with_no_storage_pass_every_step(tmp_path):
    with Rehearsal("minimal", tmp_path) as lab:
        init(lab, "--shape", "compact")
        for key, value in {"bootstrap": False, "protect": True}.items():
            lab.edit(key, value)
        with lab.project.stack_file.open("a") as file:
            file.write("# A comment, which Pulumi's own edits may move.\n")
        report = run_to_the_end(lab, "bootstrap")
        assert outcomes(report) == dict.fromkeys(STEPS.split(), "passed")
        assert lab.node("control-plane-3").installs == 2


def init_with_both_csi_drivers(lab):
    """Returns the folder that the NAS exports."""
    lab.serve_addons()
    (export := lab.network.nas / NAS / "tank/okd").mkdir(parents=True)
    init(lab, "--shape", "single", "--claims", "proxmox", "--certificates", "private")
    lab.edit("storage.files", {"nfs": f"{NAS}:/tank/okd", "reclaimPolicy": "Retain"})
    extras.make_storage_token(lab)
    extras.follow_fixes(lab, lab.say("doctor", check=False))
    return export


def on_proxmox(lab):
    storages, hosts = lab.proxmox.storages.values(), lab.proxmox.hosts
    return [name for storage in storages for host in hosts for name in storage.volumes(host)]


def follow_advice(lab, output):
    """Types the commands that a stopped run has printed, the one for a killed update first."""
    advice, _, after_a_kill = output.partition("If an update was killed")
    lines = [*re.findall(r"(?m)^  (.*)", after_a_kill), *re.findall(r"(?m)^  (.*)", advice)]
    assert "repair" in lines[0]
    for program, *words in map(shlex.split, lines):
        type_ = {"okd-infra": lab.say, "pulumi": lab.pulumi}.get(program)
        type_(*words) if type_ else lab.project.run(program, *words)


@pytest.mark.timeout(2400)
def test_a_single_node_with_both_csi_drivers_leaves_no_volume(tmp_path):
    with Rehearsal("minimal", tmp_path, router_dhcp=True) as lab:
        export = init_with_both_csi_drivers(lab)
        report = run_to_the_end(lab, "install")
        assert outcomes(report) == dict.fromkeys(STEPS.split(), "passed") | {"bootstrap": "skipped"}
        assert lab.node("compute-1").installs == 2
        assert list(export.iterdir()) == []


def test_after_ctrl_c_the_printed_commands_gather_and_destroy(tmp_path):
    with Rehearsal("minimal", tmp_path) as lab:
        before = project_files(lab)
        declined = start(lab, "n\n").finish()
        assert "nothing was changed" in declined
        assert (project_files(lab), lab.proxmox.vm_names) == (before, [])

        run = start(lab)
        wait_until(lambda: run.poll() or "okd-helper" in lab.proxmox.vm_names, "a VM", 600)
        os.killpg(run.pid, signal.SIGINT)
        output = run.finish()
        # Before the verdict, Pulumi's own Python may print a traceback.
        _, verdict, rest = output.partition("unfinished at install")
        assert verdict and "Traceback" not in rest
        assert outcomes(report_of(lab))["install"] == "unfinished"
        assert project_files(lab).items() >= before.items()
        assert "okd-helper" in lab.proxmox.vm_names
        assert "stack lab has resources" in start(lab).finish()

        follow_advice(lab, rest)
        assert (lab.proxmox.vm_names, lab.proxmox.files()) == ([], [])
        assert len(list(lab.project.directory.glob("okd-infra-*.tar.gz"))) == 1
        assert not list(lab.project.directory.glob("okd-acceptance-*.yaml"))


def test_after_ctrl_c_the_printed_commands_also_delete_the_runs_volumes(tmp_path):
    with Rehearsal("minimal", tmp_path, router_dhcp=True) as lab:
        export = init_with_both_csi_drivers(lab)
        lab.run_jobs()
        run = start(lab)
        run.wait_for("== login:", 1200)
        os.killpg(run.pid, signal.SIGINT)
        output = run.finish()
        assert list(export.iterdir()) and any("-pvc-" in name for name in on_proxmox(lab))
        follow_advice(lab, output.partition("unfinished at login")[2])
        assert (lab.proxmox.vm_names, on_proxmox(lab), list(export.iterdir())) == ([], [], [])
