"""Edits of the nodes' settings reach a running cluster, from `pulumi up` to each node."""

from contextlib import closing

import pytest

from okd_infra.config.keys import new_private_key, public_half
from tests.lab import released
from tests.lab.node_settings import (
    MIRROR,
    PROXY,
    assert_on_every_node,
    serve_proxy_and_mirror,
    set_login,
    set_motd,
)
from tests.lab.support import Rehearsal
from tests.lab.test_key_rotation import nodes_listing
from tests.testbed.okd.cluster import rendering
from tests.testbed.site.authority import CA_FILE

pytestmark = [pytest.mark.lab, pytest.mark.soak]
ADA, BOB = (f"{public_half(new_private_key())} colleague" for _ in range(2))
SETTINGS = {"controlPlane.count": 1, "workers.compute.count": 1, "cluster.sshKeys": [ADA]}


def preview(lab):
    return " ".join(lab.pulumi("preview").split())


def edit_every_setting(lab):
    """Returns the registry login."""
    lab.edit("cluster.sshKeys", [BOB])
    lab.edit("cluster.trustBundle", CA_FILE.read_text())
    lab.edit("cluster.imageMirrors", [MIRROR])
    lab.edit("helper.imageCache", True)
    lab.edit("cluster.proxy.https", PROXY)
    set_motd(lab, "hello")
    return set_login(lab, "first")


def remove_every_setting(lab):
    for key in ("sshKeys", "trustBundle", "imageMirrors", "proxy", "manifests"):
        lab.edit(f"cluster.{key}", None)
    lab.edit("helper.imageCache", False)
    lab.pulumi("config", "rm", "pullSecret")


def test_each_setting_comes_and_goes_and_a_command_applies_none_that_waits(tmp_path):
    with Rehearsal("minimal", tmp_path, SETTINGS) as lab, closing(serve_proxy_and_mirror(lab)):
        lab.up()
        events = lab.okd.cluster.machine_config.events
        for key, value, words in (
            ("proxy.https", "http://proxy.lab.example:1", "connect to cluster.proxy"),
            ("imageMirrors", [MIRROR | {"mirrors": ["typo.lab.example/okd"]}], "mirror at typo"),
        ):
            with lab.edited({f"cluster.{key}": value}):
                assert words in lab.failed_up()
        assert_on_every_node(lab)

        login = edit_every_setting(lab)
        assert "Reboots control-plane-1 and compute-1, with no drain." in preview(lab)
        lab.up()
        assert_on_every_node(lab, login=login, motd="hello")
        assert {name for name, _ in events} == {"control-plane-1", "compute-1"}
        assert nodes_listing(lab, ADA) == set()

        events.clear()
        with lab.edited({"cluster.sshKeys": [], "cluster.proxy": None}):
            set_login(lab, "waiting")
            lab.say("replace", "compute-1", "--yes")
        assert_on_every_node(lab, login=login, motd="hello")
        assert events == []
        set_login(lab, "first")
        lab.say("replace", "compute-1", "--yes")
        lab.up("--expect-no-changes")

        remove_every_setting(lab)
        lab.up()
        assert_on_every_node(lab)
        lab.up("--expect-no-changes")
        assert login not in "".join(lab.printed)
        assert not lab.okd.errors


def test_what_the_agent_installer_applied_is_removed_and_comes_back(tmp_path):
    agent = SETTINGS | {"cluster.installer": "agent", "workers.compute.count": 0}
    with Rehearsal("minimal", tmp_path, agent) as lab, closing(serve_proxy_and_mirror(lab)):
        login = edit_every_setting(lab)
        lab.up()
        # Beside a mirror, the agent needs the public CAs too. No setting names them, so they stay.
        bundle = lab.okd.cluster.machine_config.text_on("control-plane-1", rendering.CA_BUNDLE)
        roots = bundle.count("BEGIN") - 2  # cluster.trustBundle, and the image cache's CA
        assert roots > 0
        assert_on_every_node(lab, login=login, motd="hello", other_cas=roots)
        assert lab.okd.cluster.machine_config.events == []

        remove_every_setting(lab)
        lab.up()
        assert_on_every_node(lab, other_cas=roots)
        assert nodes_listing(lab, BOB) == set()

        edit_every_setting(lab)
        lab.up()
        assert_on_every_node(lab, login=login, motd="hello", other_cas=roots)
        lab.say("status", "--check")
        assert not lab.okd.errors


def test_a_restore_gets_todays_settings_and_a_cluster_that_is_down_blocks_no_dns_edit(tmp_path):
    with Rehearsal("minimal", tmp_path, SETTINGS | {"workers.compute.count": 0}) as lab:
        lab.up()
        lab.edit("bootstrap", False)
        lab.up()
        lab.okd.cluster.spread_etcd()
        lab.say("backup", "--out", "before")
        lab.edit("cluster.sshKeys", [BOB])
        lab.up()
        with lab.edited({"cluster.sshKeys": []}):
            lab.say("restore", "before", "--yes")
        assert_on_every_node(lab)
        assert (nodes_listing(lab, ADA), nodes_listing(lab, BOB)) == (set(), {"control-plane-1"})

        lab.vm("control-plane-1").cut_power()
        lab.edit("dns.records", {"a.lab.example": "api"})
        lab.up()


@pytest.mark.parametrize("version", released.COMMITS)
def test_an_edit_that_a_release_forgot_waits_for_a_preview(version, tmp_path):
    with Rehearsal("minimal", tmp_path, SETTINGS | {"workers.compute.count": 0}) as lab:
        with released.running(version, lab):
            lab.up()
            lab.edit("cluster.sshKeys", [])
            set_motd(lab, "hello")
            lab.up()
        events = lab.okd.cluster.machine_config.events
        assert "Reboots" not in preview(lab)
        assert "does not have cluster.sshKeys, cluster.manifests" in lab.up()
        assert (nodes_listing(lab, ADA), events) == ({"bootstrap", "control-plane-1"}, [])

        text = preview(lab)
        assert "* cluster.manifests [reboot] An edit has been waiting." in text
        assert "MachineConfig 99-master-ssh still has the key" in text
        lab.up()
        assert_on_every_node(lab, motd="hello")
        assert (nodes_listing(lab, ADA), events) == (set(), [("control-plane-1", "reboot")])
        lab.up("--expect-no-changes")
