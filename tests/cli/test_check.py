import json

import pytest

from okd_infra.engine.workspace import stack_document
from okd_infra.errors import UserError
from tests.cli.terminal import environment, okd_infra, run
from tests.stacks import EXAMPLES
from tests.testbed import tools

STANDARD = EXAMPLES[0].with_stem("standard")


def test_every_problem_is_named_with_its_line(tmp_path):
    text = STANDARD.read_text().replace("memory", "memroy").replace("40.61", "41.61")
    (tmp_path / "Pulumi.lab.yaml").write_text(text)
    result = okd_infra(tmp_path, "check")
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr.splitlines() == [
        "Pulumi.lab.yaml: 2 problems",
        "  controlPlane.memroy: unknown setting (line 24)",
        "    did you mean memory?",
        "  workers.compute.firstIp: 192.168.41.61 is outside network.cidr 192.168.40.0/24 "
        "(line 29)",
        "    use an address from 192.168.40.2 to 192.168.40.254",
    ]


def test_check_takes_an_encrypted_value_as_up_does_and_plan_does_not_guess_it(tmp_path):
    more = "  okd-infra:login: {oidc: {issuer: 'https://sso.test', clientId: {secure: x}}}\n"
    chart = "chart: 'oci://registry.test/v', version: '1', values: {password: {secure: x}}"
    more += f"  okd-infra:addons: {{v: {{{chart}}}}}\n"
    more += "  okd-infra:backup: {secure: x}\n"
    (tmp_path / "Pulumi.lab.yaml").write_text(STANDARD.read_text() + more)
    checked, planned = okd_infra(tmp_path, "check"), okd_infra(tmp_path, "plan")
    assert (checked.returncode, checked.stdout.count("cannot be read offline")) == (0, 2)
    assert planned.returncode == 2 and "login.oidc.clientId: is encrypted" in planned.stderr


def test_warnings_alone_pass(tmp_path):
    file = STANDARD.with_stem("round-robin")
    result = okd_infra(tmp_path, "check", "--config-file", file)
    assert (result.returncode, result.stdout.splitlines()[0]) == (0, f"{file}: 2 warnings")


def test_a_missing_file_is_no_traceback(tmp_path):
    result = okd_infra(tmp_path, "check", "-s", "gone")
    assert result.returncode == 2
    assert result.stderr.startswith("Pulumi.gone.yaml: 1 problem\n  cannot be read: No such file")


def test_check_does_not_import_pulumi(tmp_path):
    result = okd_infra(tmp_path, "check", "--config-file", STANDARD, PYTHONPROFILEIMPORTTIME="1")
    imported = {line.split()[-1].split(".")[0] for line in result.stderr.splitlines()}
    assert "pydantic" in imported
    assert not imported & {"pulumi", "pulumi_command", "pulumi_proxmoxve"}


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / "Pulumi.yaml").write_text("name: mine\nruntime: python\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PULUMI_HOME", environment(tmp_path)["PULUMI_HOME"])
    monkeypatch.delenv("PULUMI_STACK", raising=False)
    return tmp_path


def test_the_only_stack_is_found_from_a_subfolder(project, monkeypatch):
    with pytest.raises(UserError, match="make one with okd-infra init"):
        stack_document(None, None)
    (project / "Pulumi.a.b.yaml").write_text(STANDARD.read_text())
    monkeypatch.chdir(project / ".home")
    assert stack_document(None, None).source == "../Pulumi.a.b.yaml"
    assert stack_document("org/mine/a.b", None).source == "../Pulumi.a.b.yaml"


def test_of_several_stacks_the_one_that_pulumi_selected_is_read(project, monkeypatch):
    tools.require("pulumi")
    for name in "ab":
        (project / f"Pulumi.{name}.yaml").write_text(STANDARD.read_text())
    with pytest.raises(UserError, match="add --stack with one of: a, b"):
        stack_document(None, None)
    variables = {"PULUMI_BACKEND_URL": project.as_uri(), "PULUMI_CONFIG_PASSPHRASE": "test"}
    run(["pulumi", "stack", "init", "b"], project, **variables).check_returncode()
    assert stack_document(None, None).source == "Pulumi.b.yaml"

    # Newer versions remember one for each backend.
    [record] = project.glob(".home/.pulumi/workspaces/*")
    record.write_text(json.dumps({"stacks": {"file://x": "b", "file://y": "a"}}))
    monkeypatch.setenv("PULUMI_BACKEND_URL", "file://y")
    assert stack_document(None, None).source == "Pulumi.a.yaml"
