"""A release from upstream's list, in eight addresses beside the DHCP pool of a home router."""

import json
import re

import pytest

from tests.lab.support import Rehearsal, api_answers
from tests.testbed.okd.update_services import risk

pytestmark = [pytest.mark.lab, pytest.mark.soak]
INSTALLED, NEXT, WITHDRAWN = "4.21.0-okd-scos.11", "4.22.0-okd-scos.3", "4.22.0-okd-scos.4"


def releases(lab):
    return json.loads(lab.say("releases", "--json"))


def test_from_init_to_the_next_release(tmp_path):
    with Rehearsal("minimal", tmp_path, {"cluster.version": INSTALLED}, router_dhcp=True) as lab:
        lab.okd.publish(WITHDRAWN)
        lab.okd.releases[WITHDRAWN]["risks"].append(risk("CRI-O hangs."))
        lab.pulumi("stack", "rm", "--yes")
        lab.project.environment["PROXMOX_VE_API_TOKEN"] = lab.secrets["proxmoxToken"]
        network, prefix = lab.network.subnet, str(lab.network.subnet[0]).removesuffix("0")
        lab.say(
            *("init", "--yes", "--endpoint", lab.stack.get("proxmox.endpoint")),
            *("--network", str(network), "--range", f"{prefix}240-247"),
        )
        assert lab.plan.settings.cluster.version == INSTALLED
        assert (releases(lab)["running"], releases(lab)["newestGood"]) == (None, INSTALLED)
        with lab.edited({"cluster.version": WITHDRAWN}):
            assert "is withdrawn: CRI-O hangs" in lab.refused("doctor")
        lab.edit("helper.count", 2)
        lab.edit("workers.compute.count", 1)
        lab.up()
        lab.assert_converged()
        assert api_answers(lab.client(f"{prefix}100"), f"{prefix}247")

        lab.edit("workers.compute.count", 2)
        lab.edit("network.range", re.search(r"such as (\S+)", lab.refusal())[1])
        assert f"loadBalancer.vip: {prefix}247" in lab.refusal()
        lab.edit("loadBalancer.vip", f"{prefix}247")
        assert f"set its firstIp to {prefix}248" in lab.refusal()
        lab.edit("workers.compute.count", 1)
        lab.edit("workers.more", {"count": 1, "firstIp": f"{prefix}248"})
        assert "Creates the VM of more-1" in lab.say("diff")

        lab.okd.publish(NEXT)
        listing = releases(lab)
        assert (listing["running"], listing["notes"]) == (INSTALLED, [])
        assert [row["status"] for row in listing["releases"]] == ["withdrawn", "good"]
        command = lab.say("releases").splitlines()[-1].partition(" && ")[0]
        lab.pulumi(*command.split()[1:])
        assert f"{INSTALLED} -> {NEXT}" in lab.say("upgrade", "--dry-run")
