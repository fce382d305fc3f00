"""A setting that Pulumi would ignore is refused; what belongs to others is left alone."""

from pathlib import Path

import pytest

from okd_infra.config.project import Project
from okd_infra.config.stackfile import read_stack_file
from okd_infra.config.yamlfile import YamlFile
from tests.config.test_stackfile import MINIMAL
from tests.stacks import problems_of

POOL = "{compute: {count: 2}}"


@pytest.fixture
def said(tmp_path):
    def said(added, project="mine"):
        (file := tmp_path / "Pulumi.lab.yaml").write_text(f"{MINIMAL}{added}\n")
        document = read_stack_file(file, Project(YamlFile(Path("Pulumi.yaml"), {"name": project})))
        return [str(problem).splitlines()[0].strip() for problem in problems_of(document)]

    return said


@pytest.mark.parametrize("project", ["okd-infra", "mine"])
@pytest.mark.parametrize(
    ("added", "line"),
    [
        (f"okd-infra:workers: {POOL}", 5),
        ("okd-infra:workers:\n    compute: {count: 2}\n  # the end", 5),
        (f"okd-infra:workers: &pools {POOL}\nx-copy: *pools", 5),
        (f"workers: {POOL}", 5),
        ("protect: true", 5),
        ("  okd-infra:workers:\ncompute: &unused\n  count: 2", 6),
        ("  okd-infra:workers:\n  compute:\n    count: 2", 6),
        ("  okd-infra:helper:\n    cores: 2\n  memory: 8G", 7),
        ("  okd-infra:workers:\n    a:\n      count: 2\n  firstIp: 192.168.7.99", 8),
        (f"Config:\n  okd-infra:workers: {POOL}", 5),
        (f"\xa0\xa0okd-infra:workers: {POOL}", 5),
        (f"  \xa0okd-infra:workers: {POOL}", 5),
        (f"  okd:workers: {POOL}", 5),
        (f"  odk-infra:workers: {POOL}", 5),
        (f"  okd-infra-lab:workers: {POOL}", 5),
        (f"  OKD_Infra:workers: {POOL}", 5),
        (f"  okd-infra.workers: {POOL}", 5),
        (f"  okd-infra::workers: {POOL}", 5),
        ("  okd-infra:workers:compute: {count: 2}", 5),
        (f"  okd-infra:\n    workers: {POOL}", 5),
        ("  proxmoxve:proxmox: {pool: lab}", 5),
        ("  okd:protect: true", 5),
        (f"  pulumi:tags:\n    okd-infra:workers: {POOL}", 6),
        (f"  okd-infra:dns:\n    okd-infra:workers: {POOL}", 6),
        (f"  okd-infra:dns:\n    workers: {POOL}", 6),
        (f"  other:note: |\n    text\n    okd-infra:workers: {POOL}", 5),
        (f"environment:\n  okd-infra:workers: {POOL}", 6),
    ],
)
def test_it_is_refused_once_with_its_line(said, added, line, project):
    [message] = said(added, project)
    assert message.endswith(f"(line {line})") and not message.startswith("warning")


@pytest.mark.parametrize("added", [f"  workers: {POOL}", '  mine:bootstrap: "false"'])
def test_a_bare_key_is_ours_only_in_a_project_of_our_name(said, added):
    assert said(added.replace("mine:", ""), "okd-infra") == []
    [message] = said(added)
    assert message.endswith("is a setting of mine, so okd-infra never sees it (line 5)")


@pytest.mark.parametrize(
    "added",
    [
        "encryptionsalt: v1:x\nsecretsprovider: passphrase",
        "x-sizes: {memory: 8G}",
        "  kubernetes:cluster: lab\n  proxmoxve:endpoint: pve",
        "  workers: 3\n  network: {subnets: [a], zone: b}\n  name: shop",
        "  other:bootstrap: true\n  other:sshPrivateKey: {secure: x}",
        "  pulumi:tags: {okd-infra:owner: ada, project: okd-infra}",
        "  okd-infra-addons:region: a",
    ],
)
def test_what_belongs_to_others_is_left_alone(said, added):
    assert said(added) == []


def test_a_key_that_holds_anchors_may_stand_outside(tmp_path):
    file = tmp_path / "Pulumi.lab.yaml"
    file.write_text(f"sizes: &big {{cores: 8}}\n{MINIMAL}  okd-infra:helper: *big\n")
    assert problems_of(read_stack_file(file)) == []


def test_a_leftover_that_agrees_with_ours_is_a_warning(said):
    [message] = said('  mine:bootstrap: "false"\n  okd-infra:bootstrap: false')
    assert message.startswith("warning: mine:bootstrap")


def test_a_program_may_pass_on_settings_of_its_own(tmp_path):
    (file := tmp_path / "Pulumi.lab.yaml").write_text(f"{MINIMAL}  mine:workers: {POOL}\n")
    document = read_stack_file(file)
    assert problems_of(document.resolved(document.values, ["helper"]))
    assert not problems_of(document.resolved(document.values, ["workers"]))


def test_a_stray_key_that_is_no_setting_is_a_warning(said):
    assert said("enviroment: [a]") == ["warning: enviroment: means nothing to Pulumi (line 5)"]
