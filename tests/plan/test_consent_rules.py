"""Settings that would erase a disk, or show the backups to the nodes."""

import pytest

from okd_infra.config.stackfile import Document
from okd_infra.plan import History, hardware_rules
from tests.stacks import plan_of, problems_of, settings

MACHINE = "name: m, existing: true, mac: '00:15:5d:01:00:01', installDisk: /dev/sda"
AGENT = "cluster.installer: agent, workers.a.nodes: [{%s}]"
KEY = "workers.a.nodes[0].eraseOtherDisks"


def test_the_agent_installer_gets_no_existing_machine_without_consent():
    plan = plan_of(AGENT % MACHINE)
    [live], [offline] = (hardware_rules.other_disks(plan, is_live=live) for live in (True, False))
    assert (live.key, live.is_warning, offline.is_warning) == (KEY, False, True)


@pytest.mark.parametrize(
    ("changes", "history"),
    [
        (AGENT % f"{MACHINE}, eraseOtherDisks: true", None),
        (AGENT % MACHINE, History(is_installed=True)),
        (AGENT % "name: vm", None),
        (f"workers.a.nodes: [{{{MACHINE}}}]", None),
    ],
)
def test_no_other_install_needs_it(changes, history):
    assert not list(hardware_rules.other_disks(plan_of(changes, history), is_live=True))


@pytest.mark.parametrize(
    ("target", "is_refused"),
    [
        ("nas.lab.test:/tank/okd", True),
        ("nas.lab.test:/tank/okd/backups", True),
        ("nas.lab.test:/tank", True),
        ("nas.lab.test:/", True),
        ("nfs://NAS.lab.test//tank/./okd/", True),
        ("nas:/tank/okd", True),
        ("192.168.7.10:/srv/okd-infra/backups", True),
        ("helper.okd.lab.test:/srv", True),
        ("nas.lab.test:/tank/okd-backups", False),
        ("nas2.lab.test:/tank/okd", False),
        ("192.168.7.100:/srv/okd-infra", False),
    ],
)
def test_backups_go_to_no_export_that_the_nodes_mount(target, is_refused):
    given = {"storage.files.nfs": "nas.lab.test:/tank/okd", "finish.nfs": True, "backup.to": target}
    errors = [p.key for p in problems_of(Document("stack", settings(given))) if not p.is_warning]
    assert errors == (["backup.to"] if is_refused else [])
