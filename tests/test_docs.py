"""The docs say what the product does."""

import re
from pathlib import Path

import pytest

from okd_infra.cli.commands import command_line
from okd_infra.hypervisors.proxmox.privileges import needs
from tests.cli.terminal import okd_infra
from tests.stacks import example_plan

ROOT = Path(__file__).parents[1]
README = (ROOT / "README.md").read_text()
TOUR = (ROOT / "docs/tour.md").read_text()
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def shown_output(command):
    return re.search(rf"\$ okd-infra {command}\n(.*?)```", TOUR, re.S)[1]


def test_the_tour_shows_what_plan_and_check_print(tmp_path):
    stack, file = (ROOT / "Pulumi.lab.yaml").read_text(), tmp_path / "Pulumi.lab.yaml"
    file.write_text(stack)
    assert okd_infra(tmp_path, "plan").stdout == shown_output("plan")
    file.write_text(stack.replace("40.61", "41.61").replace("memory:", "memroy:"))
    assert okd_infra(tmp_path, "check").stderr == shown_output("check")


def test_the_readmes_stack_file_has_no_problem(tmp_path):
    (tmp_path / "Pulumi.lab.yaml").write_text(re.search(r"```yaml\n(.*?)```", README, re.S)[1])
    assert "no problems" in okd_infra(tmp_path, "check").stdout


def test_the_readmes_role_is_the_least_that_a_standard_lab_needs():
    granted = re.search(r'--privs "(.*?)"', README, re.S)[1].replace("\\", "").split()
    assert set(granted) == {name for n in needs(example_plan("standard")) for name in n.privileges}


def test_every_verb_is_in_the_manual():
    manual = (ROOT / "docs/operating.md").read_text()
    verbs = [
        command.callback.__name__.replace("_", "-")
        for command in command_line().registered_commands
    ]
    assert [verb for verb in verbs if not re.search(rf"`{verb}\b", manual)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
