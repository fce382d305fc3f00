"""The lines of docs/team.md, on an owner's machine, a second laptop and a CI runner.

Each has its own home, checkout and virtualenv. All have the same host name, and the last two see
no process of the others, which is the hardest case for Pulumi's lock.
"""

import copy
import json
import re
import shutil
import sys
import sysconfig
from contextlib import closing
from pathlib import Path

import pytest

from tests.lab.support import Rehearsal
from tests.testbed.own_machine import OwnMachine
from tests.testbed.project import PULUMI
from tests.testbed.providers.install import install_plugins
from tests.testbed.site import s3
from tests.testbed.site.authority import CA_FILE
from tests.testbed.site.downloads import PYTHON_FOLDER
from tests.testbed.tools import CHECKOUT, SEARCH_PATH, require
from tests.testbed.waiting import wait_until

pytestmark = [pytest.mark.lab, pytest.mark.soak]
PAGE = (CHECKOUT / "docs/team.md").read_text()
MANIFEST = "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: note}}, data: {{by: {}}}}}"
GATE = """
from pulumi_command import local
local.Command("gate", create="touch ../at-gate; sleep 600")
"""
LOG_IN = "pulumi login URL"


def lines_of(heading):
    """The section's shell lines. The secrets that the reader fills in are in the environment."""
    block = re.search(rf"(?s)## {heading}\n.*?```sh\n(.*?)```", PAGE)[1]
    return re.sub(r"(?m)^export .*=\.\.\.\n", "", block)


class Machine:
    def __init__(self, lab, name):
        self.home = lab.directory / name
        install_plugins(self.home / ".pulumi")
        self.folder, self._project = self.home / "okd", copy.copy(lab.project)
        self._project.directory = self.home
        self._project.environment = lab.project.environment | {
            "HOME": str(self.home),
            "PULUMI_HOME": str(self.home / ".pulumi"),  # Pulumi asks /etc/passwd, and not HOME
            "PATH": f"{Path(PULUMI).parent}:{sys.base_prefix}/bin:{SEARCH_PATH}",
            "PYTHONPATH": f"{lab.directory / 'libraries'}:{lab.directory / PYTHON_FOLDER}",
            "PIP_NO_INDEX": "1",
            "PIP_QUIET": "1",
        }
        del self._project.environment["SSL_CERT_FILE"]

    def run(self, lines, **options):
        own_processes = "unshare", "--pid", "--fork", "--mount-proc"
        return self._project.run(*own_processes, "bash", "-ec", lines, **options)

    def in_project(self, lines, **options):
        enter = "cd okd; . .venv/bin/activate; export SSL_CERT_FILE=$PWD/pve-root-ca.pem"
        return self.run(f"{enter}\n{lines}", **options)

    def refused(self, lines):
        output = self.in_project(lines, check=False)
        assert output.returncode and "Traceback" not in output, output
        return output


def as_owner(lab, lines, **options):
    return lab.project.run("bash", "-ec", lines, **options)


def link_libraries(folder):
    """The lab has no package index. So pip finds every library but okd-infra already installed."""
    folder.mkdir()
    for path in Path(sysconfig.get_path("purelib")).iterdir():
        if "okd_infra" not in path.name:
            (folder / path.name).symlink_to(path)


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """One node that `init` has set up, with its state still on the owner's machine."""
    require("git", "rclone", "unshare")
    with (
        Rehearsal("minimal", tmp_path_factory.mktemp("team"), router_dhcp=True) as lab,
        closing(s3.S3Server(lab.network, "s3.lab.example", "okd-state", lab.directory)) as lab.s3,
    ):
        lab.serve_addons()
        lab.pulumi("stack", "rm", "--yes")
        link_libraries(lab.directory / "libraries")
        project = lab.project
        project.directory = lab.directory / "owner"
        project.stack_file = project.directory / "Pulumi.lab.yaml"
        (project.directory / "note").mkdir(parents=True)
        (project.directory / "note/note.yaml").write_text(MANIFEST.format("owner"))
        shutil.copy(CA_FILE, project.directory / "pve-root-ca.pem")
        (settings := lab.directory / "gitconfig").write_text(
            "[user]\nname = Ada\nemail = ada@lab.example\n[init]\ndefaultBranch = main\n"
            f'[url "{lab.directory}/"]\ninsteadOf = https://git.lab.example/\n'
        )
        del project.environment["PULUMI_BACKEND_URL"]
        project.environment |= s3.CREDENTIALS | {
            "AWS_EC2_METADATA_DISABLED": "true",
            "GIT_CONFIG_GLOBAL": str(settings),
            "PATH": f"{Path(sys.executable).parent}:{project.environment['PATH']}",
        }
        (token := lab.directory / "token").write_text(lab.secrets["proxmoxToken"])
        lab.say(
            *("init", "--yes", "--shape", "single", "--token-file", token),
            *("--endpoint", lab.proxmox.endpoint, "--network", str(lab.network.subnet)),
            *("--release", lab.stack.get("cluster.version"), "--ssh-key", lab.ssh_key.path),
        )
        lab.edit("addons.note", {"manifests": "note"})
        lab.up()
        as_owner(
            lab,
            "git init -q --bare ../okd.git; git init -q; git add .; git commit -qm Begin\n"
            "git remote add origin https://git.lab.example/okd.git; git push -qu origin main",
        )
        yield lab


@pytest.fixture(scope="module")
def laptop(lab):
    return Machine(lab, "laptop")


def locks(lab):
    return sorted(lab.s3.bucket.glob(".pulumi/locks/**/*.json"))


def test_a_clone_without_the_state_is_told_to_log_in_and_never_to_adopt(lab, laptop):
    install = lines_of("A second laptop").partition("export")[0]
    laptop.run(install)
    with lab.no_vm_touched():
        said = [laptop.refused("okd-infra status")]
        said.append(laptop.refused("pulumi login file://$HOME; okd-infra status"))
        said.append(laptop.in_project("pulumi stack init lab; okd-infra status"))
        for line in ("okd-infra doctor", "okd-infra kubeconfig", "pulumi up --yes"):
            said.append(laptop.refused(line))
    for text in said:
        assert LOG_IN in text and "adopt" not in text, text
    assert "locks out everyone" in laptop.in_project("okd-infra adopt --dry-run")


def test_the_state_moves_to_s3_and_no_machine_changes(lab):
    with lab.no_vm_touched():
        output = as_owner(lab, lines_of("A shared backend"))
    assert "Share the lab" in output
    assert list(lab.s3.bucket.glob(".pulumi/stacks/*/lab.json"))
    old = as_owner(lab, "PULUMI_BACKEND_URL=file://$HOME pulumi stack ls --json")
    assert json.loads(old) == []


def test_logging_in_as_told_gives_the_clone_its_lab(lab, laptop):
    url = re.search(r"url=('.*')", PAGE)[1]
    output = laptop.in_project(f"pulumi login {url}; okd-infra oc get nodes")
    assert " Ready " in output


def test_neither_git_nor_the_state_holds_a_path_of_a_machine(lab):
    paths = [str(lab.directory), str(CHECKOUT), sys.prefix, str(Path(sys.prefix).resolve())]
    state = json.loads(lab.pulumi("stack", "export", "--show-secrets"))["deployment"]
    for resource in state["resources"]:  # Pulumi's own, and relative to the project
        resource.pop("sourcePosition", None)
        resource.pop("stackTrace", None)
    committed = as_owner(lab, "git log --patch --text")
    assert "virtualenv: .venv" in committed
    assert [path for path in paths if path in json.dumps(state) + committed] == []


def test_a_second_laptop_sees_the_cluster_and_no_change(lab, laptop):
    shutil.rmtree(laptop.folder, ignore_errors=True)
    (laptop.home / ".pulumi/credentials.json").unlink(missing_ok=True)
    lines = lines_of("A second laptop").replace("preview", "preview --expect-no-changes")
    assert "control-plane-1" in laptop.run(lines)
    assert " Ready " in laptop.in_project("oc --kubeconfig kubeconfig --context okd get nodes")
    assert laptop.in_project("git status --porcelain") == " M .gitignore\n"


def test_a_ci_job_waits_for_a_colleagues_command_and_then_applies_an_edit(lab, laptop):
    (laptop.folder / "note/note.yaml").write_text(MANIFEST.format("laptop"))
    laptop.in_project("git commit -qam Edit; git push -q")
    runner = Machine(lab, "runner")
    job = f"git clone -q https://git.lab.example/okd.git; cd okd\n{lines_of('A CI job')}"

    asking = lab.project.start("sh", "-c", "sleep 600 | okd-infra adopt")
    asking.wait_for("locks out everyone")
    refused = runner.run(job, check=False)
    edit = "pulumi config set --path okd-infra:controlPlane.cores 9"
    with lab.no_vm_touched():
        resizing = laptop.refused(f"{edit}; pulumi up --yes --skip-preview")
    laptop.in_project("git checkout -q .")
    asking.kill()
    assert "is running: okd-infra adopt" in resizing
    assert refused.returncode and "is running: okd-infra adopt, begun by" in refused, refused
    assert lab.okd.api.get("ConfigMap", "note", "note")["data"] == {"by": "owner"}

    runner.in_project(lines_of("A CI job").splitlines()[-1])
    assert lab.okd.api.get("ConfigMap", "note", "note")["data"] == {"by": "laptop"}
    assert "add --confirm" in runner.refused("okd-infra reinstall")


def test_an_update_keeps_its_lock_and_only_its_own_machine_removes_it(lab, laptop):
    as_owner(lab, "git pull -q")
    program = lab.project.directory / "__main__.py"
    program.write_text(program.read_text() + GATE)
    update = lab.start_up()
    wait_until((lab.directory / "at-gate").exists, "the update to reach its gate", 120)
    held = locks(lab)
    assert len(held) == 1
    with lab.no_vm_touched():
        assert "currently locked" in laptop.refused("pulumi up --yes")
        for command in ("repair", "reinstall --yes"):
            assert "currently locked by root@" in laptop.refused(f"okd-infra {command}")
        assert "an update is running" in laptop.refused("okd-infra stop --force")
    update.kill()
    as_owner(lab, "git checkout -q __main__.py")
    assert "pulumi cancel" in laptop.refused("okd-infra repair")
    assert locks(lab) == held
    assert "removed the lock" in lab.say("repair")
    assert locks(lab) == []


def test_without_vms_the_helper_refuses_a_clone_and_adopt_still_works(tmp_path):
    with Rehearsal("own-machines", tmp_path) as lab:
        lab.edit(lambda s: s["controlPlane"].update(nodes=s["controlPlane"]["nodes"][:1]))
        lab.start_unmanaged_machine(lab.helper)
        update, node = lab.start_up(), lab.plan.nodes[0]
        update.wait_for(f"boot {node.name} from the network")
        OwnMachine(lab, lab.vm_name(node.name), node.mac, node.install_disk).switch_on()
        output = update.finish()
        assert update.returncode == 0, output
        stored = "sudo cat /var/lib/okd-infra/keys.json /var/lib/okd-infra/state.json"
        before, kubeconfig = lab.ssh(lab.helper, stored), lab.outputs()["kubeconfig"]

        (backend := tmp_path / "of-the-clone").mkdir()
        lab.project.environment["PULUMI_BACKEND_URL"] = backend.as_uri()
        lab.pulumi("stack", "init", "lab")
        assert LOG_IN in lab.failed_up()
        lab.pulumi("destroy", "--skip-preview")
        assert lab.ssh(lab.helper, stored) == before
        lab.say("adopt", "--yes")
        assert lab.outputs()["kubeconfig"] == kubeconfig
