"""From `init` to a cluster, on a home network whose router answers DHCP."""

import pytest

from tests.lab.support import Rehearsal

pytestmark = [pytest.mark.lab, pytest.mark.soak]


@pytest.fixture
def lab(tmp_path):
    with Rehearsal("minimal", tmp_path, router_dhcp=True) as lab:
        lab.pulumi("stack", "rm", "--yes")
        yield lab


def init(lab, *flags):
    lab.project.environment["PROXMOX_VE_API_TOKEN"] = lab.secrets["proxmoxToken"]
    place = "--endpoint", lab.stack.get("proxmox.endpoint"), "--network", str(lab.network.subnet)
    release = "--release", lab.stack.get("cluster.version")
    lab.say("init", "--yes", "--shape", "single", *place, *release, *flags)


def test_what_init_picks_for_a_single_node_installs(lab):
    init(lab)
    assert "dhcp" not in lab.say("doctor")
    lab.up()
    lab.assert_converged()


def test_a_wrong_answer_is_named_and_its_fix_works(lab):
    init(lab, "--other-dhcp", "no")
    fix = "use network.addressing: static with cluster.boot: iso"
    assert fix in lab.say("doctor")
    assert fix in lab.failed_up()
    assert fix in lab.refused("doctor")
    lab.edit("network.addressing", "static")
    lab.edit("cluster.boot", "iso")
    lab.up()
    lab.assert_converged()
