"""What Pulumi shows on a terminal of 80 by 24. Each test goes on from the one before.

Run it with `-s` to see the screens.
"""

import re

import pytest

from tests.lab.support import Rehearsal

pytestmark = pytest.mark.lab


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Rehearsal("standard", tmp_path_factory.mktemp("lab")) as lab:
        yield lab


def shown(lab, *arguments):
    terminal = lab.project.pulumi_on_terminal(*arguments).finish()
    print(f"$ pulumi {' '.join(arguments)}", *terminal.lines, sep="\n")
    return terminal


def last_screen(terminal):
    """Without the warnings about the test bed's own plugins, which take several lines each."""
    warnings = r"^ +warning: (using|resource plugin) .*(\n\S.*)*\n"
    text = re.sub(warnings, "", "\n".join(terminal.lines), flags=re.MULTILINE)
    return "\n".join(text.splitlines()[-23:])  # the prompt takes the last line


def test_the_first_preview_is_short(lab):
    lines = shown(lab, "preview").lines
    assert len(lines) <= 90
    assert any("Creates 8 VMs" in line for line in lines)
    assert sum(":Command" in line for line in lines) <= 23


def test_a_failed_check_is_on_the_last_screen(lab):
    lab.proxmox.hosts["pve"].clock_offset = -5 * 3600
    terminal = shown(lab, "up", "--yes")
    lab.proxmox.hosts["pve"].clock_offset = 0
    assert terminal.returncode and "clock: pve is 5 h" in last_screen(terminal)


def test_the_install_shows_its_progress_and_then_the_whole_next_step(lab):
    with lab.okd.hold("bootstrap") as hold:
        terminal = lab.project.pulumi_on_terminal("up", "--yes")
        hold.wait(600)
        print(terminal.wait_for("bootstrap: nodes"))
    print(terminal.finish().screen)
    assert terminal.returncode == 0
    assert "bootstrap: nodes" not in "\n".join(terminal.lines)
    assert lab.outputs()["nextStep"].replace(" ", "") in "".join(terminal.screen.split())


def test_a_dns_record_previews_as_its_setting_and_its_line(lab):
    with lab.edited({"dns.records": {"nas": "192.168.40.9"}}):
        terminal, lines = shown(lab, "preview"), shown(lab, "preview", "--diff").lines
    assert "dns.records" in terminal.screen and "192.168.40.9" in terminal.screen
    assert any(line.strip().startswith("+ hosts | 192.168.40.9 nas") for line in lines)
    assert not any("haproxy.cfg" in line for line in lines)
    assert not any("operators" in line for line in lines)  # the progress of the install
    assert not any(secret in "".join(lines) for secret in lab.secret_values().values())


def test_retiring_the_bootstrap_node_previews_as_its_haproxy_lines(lab):
    with lab.edited({"bootstrap": False}):
        lines = shown(lab, "preview", "--diff").lines
    assert any(
        line.split()[:5] == ["-", "haproxy.cfg", "|", "server", "bootstrap"] for line in lines
    )


def test_a_failed_task_is_on_the_last_screen(lab):
    lab.edit("bootstrap", False)
    lab.up()
    lab.run_pod("stubborn", "compute-3", is_guarded=True)
    with lab.edited({"workers.compute.count": 2, "cluster.drainTimeout": "2s"}):
        terminal = shown(lab, "up", "--yes")
    assert terminal.returncode and "raise cluster.drainTimeout" in last_screen(terminal)


def test_reverting_that_edit_takes_the_worker_back(lab):
    lab.up()
    assert not lab.okd.api.get("Node", "compute-3")["spec"].get("unschedulable")
    lab.up("--expect-no-changes")
