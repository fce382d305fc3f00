"""Each of two helpers loses its power in turn. Each test goes on from the one before."""

import json
import re
import tarfile
from contextlib import closing

import pytest

from okd_infra.onhelper.cluster.peer import MISSED_HEARTBEATS
from okd_infra.onhelper.protocol import APPROVE_CSRS
from tests.lab import extras, recovery
from tests.lab.support import Rehearsal
from tests.testbed.okd.installer.pki import decoded, encoded
from tests.testbed.site import authority
from tests.testbed.site.webhook import Webhook
from tests.testbed.waiting import wait_until

pytestmark = [pytest.mark.lab, pytest.mark.soak]
FIRST, SECOND, WORKER, SHOP = "helper", "helper-2", "compute-1", "shop.example.org"
TWO_HELPERS = {"helper.count": 2, "loadBalancer.vip": "192.168.40.250"}
CHANGES = {
    "cluster.installer": "agent",
    "cluster.installTimeout": "4m",
    "controlPlane.count": 1,
    "backup.keep": 3,
    **TWO_HELPERS,
    "certificates.mode": "private",
    "publish.domains": [SHOP],
}
BACKUP_NOTE = "/var/lib/okd-infra/notes/backup.json"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with (
        Rehearsal("minimal", tmp_path_factory.mktemp("lab"), CHANGES) as lab,
        closing(Webhook.in_office(lab.network, authority.context_for_any_name())) as lab.webhook,
    ):
        lab.set_secret("alertsWebhook", lab.webhook.url)
        lab.up()
        lab.edit("workers.compute.count", 1)
        lab.up()
        lab.okd.cluster.spread_etcd()
        yield lab


def on(lab, helper, command):
    return lab.ssh(str(lab.plan.machine(helper).ip), command)


def run_timer(lab, helper, *jobs):
    for job in jobs:
        on(lab, helper, f"sudo systemctl reset-failed; sudo systemctl start okd-infra-{job}")


def switch_on(lab, helper):
    if not lab.vm(helper).running:
        lab.vm(helper).start()
    lab.wait_for_ssh(str(lab.plan.machine(helper).ip))
    on(lab, helper, "systemctl is-system-running --wait || true")


def backups(lab):
    """Where each scheduled backup is, the oldest first."""
    listed = lab.say("backup", "--list").splitlines()
    return dict(line.split("  ") for line in listed if re.match(r"\d{8}-", line))


def alerts(lab, name):
    sent = (alert for each in lab.webhook.deliveries for alert in each.message["alerts"])
    return [(a["status"], a["labels"]["helper"]) for a in sent if a["labels"]["alertname"] == name]


def published(lab):
    return decoded(lab.okd.api.get("Secret", "published", "okd-infra")["data"]["tls.crt"])


def is_serving_it(lab, helper):
    return on(lab, helper, "sudo cat /etc/haproxy/published/issued.pem").startswith(published(lab))


def age_certificate(lab):
    aged = authority.identity(SHOP, days=(-80, 10))
    data = dict(zip(("tls.crt", "tls.key"), map(encoded, aged), strict=True))
    lab.okd.api.patch("Secret", "published", {"data": data}, "okd-infra")
    return published(lab)


def inspect_without(lab, down, up):
    status = lab.status()
    assert [m["isReady"] for m in status["machines"] if m["role"] != "helper"] == [True, True]
    assert {problem["subject"] for problem in status["problems"]} == {down}
    assert f"Drift of {down} is unknown" in lab.say("diff")
    report = lab.say("doctor", check=False)
    assert f"no SSH to {down} " in report and f"{up} is as the last update left it" in report
    lab.say("gather", "--out", f"{down}.tar.gz")
    with tarfile.open(lab.project.directory / f"{down}.tar.gz") as archive:
        assert f"okd-infra/{up}/cluster/nodes.txt" in archive.getnames()
    assert lab.outputs()["kubeadminPassword"] in lab.say("console", "--show-password")
    assert WORKER in lab.say("oc", "get", "nodes")
    assert WORKER in lab.say("ssh", WORKER, "--", "hostname")
    lab.say("kubeconfig")
    tunnel = lab.start_verb("tunnel")
    try:
        tunnel.wait_for("The tunnel is open")
        kubeconfig = re.search("KUBECONFIG=(.+)", tunnel.output)[1]
        assert WORKER in extras.local_oc(lab, "get", "nodes", kubeconfig=kubeconfig)
    finally:
        tunnel.kill()
    lab.say("backup", "--out", f"without-{down}")


def test_while_both_are_up_only_the_first_runs_the_jobs(lab):
    assert is_serving_it(lab, SECOND)
    before, aged = backups(lab), age_certificate(lab)
    run_timer(lab, FIRST, "heartbeat")
    run_timer(lab, SECOND, "heartbeat", "back-up", "renew")
    assert (backups(lab), published(lab)) == (before, aged)
    run_timer(lab, FIRST, "renew")
    run_timer(lab, SECOND, "heartbeat")
    assert published(lab) != aged and is_serving_it(lab, SECOND)


def test_the_second_makes_up_for_the_jobs_that_the_first_has_missed(lab):
    note = json.loads(on(lab, FIRST, f"sudo cat {BACKUP_NOTE}"))
    yesterday = json.dumps(note | {"made_at": note["made_at"] - 24 * 3600})
    lab.ssh(lab.helper, f"sudo tee {BACKUP_NOTE} && sync", stdin=yesterday)
    run_timer(lab, FIRST, "heartbeat")
    lab.vm(FIRST).cut_power()
    aged = age_certificate(lab)
    run_timer(lab, SECOND, *["heartbeat"] * (MISSED_HEARTBEATS + 1))
    wait_until(lambda: published(lab) != aged, "a renewal")
    wait_until(lambda: SECOND in backups(lab).values(), "a backup", 90, interval=3)


def test_the_commands_work_without_the_first(lab):
    inspect_without(lab, FIRST, SECOND)
    assert f"Restarted {WORKER}" in lab.say("restart", WORKER)


def test_the_second_approves_csrs(lab):
    lab.okd.cluster.expire_kubelet_certificates()

    def has_approved():
        run_timer(lab, SECOND, APPROVE_CSRS.name)
        return "approved the serving" in on(lab, SECOND, "sudo journalctl -u 'okd-infra-*'")

    wait_until(has_approved, "an approval", 90, interval=3)
    wait_until(lambda: WORKER in lab.ready_nodes(), "a Ready node", 60)


def test_what_needs_the_first_is_refused_and_says_so(lab):
    for command in (["replace", WORKER, "--yes"], ["reinstall", "--confirm", "okd"]):
        assert re.search("helper does not answer.*\n.*okd-infra start", lab.refused(*command))


def test_a_restore_works_without_the_first(lab):
    recovery.write(lab, "after-the-backup")
    assert "The cluster is back" in lab.say("restore", "latest", "--yes")
    assert "after-the-backup" not in recovery.written(lab)


def test_an_upgrade_works_without_the_first(lab):
    recovery.publish(lab, recovery.NEXT)
    assert f"The cluster runs {recovery.NEXT}" in lab.say("upgrade", "--yes", "--ignore-obstacles")


def test_the_first_comes_back_and_repeats_nothing(lab):
    run_timer(lab, SECOND, *["heartbeat"] * (MISSED_HEARTBEATS + 1), "renew")
    lab.webhook.deliveries.clear()
    lab.vm(WORKER).cut_power()
    wait_until(lambda: alerts(lab, "OkdInfraNodeDown"), "an alert", 120)
    run_timer(lab, SECOND, "heartbeat")
    certificate = published(lab)
    switch_on(lab, FIRST)
    before = backups(lab)
    run_timer(lab, FIRST, "heartbeat", "back-up", "renew")
    assert (backups(lab), published(lab)) == (before, certificate)
    assert is_serving_it(lab, FIRST)
    wait_until(lambda: alerts(lab, "OkdInfraHelperDown"), "the helper's return", 60)
    lab.vm(WORKER).start()
    wait_until(lambda: len(alerts(lab, "OkdInfraNodeDown")) > 1, "the node's return", 120)
    assert alerts(lab, "OkdInfraNodeDown") == [("firing", SECOND), ("resolved", SECOND)]
    assert alerts(lab, "OkdInfraBackupMissing") == []


def test_an_update_brings_the_first_up_to_date(lab):
    switch_on(lab, FIRST)
    lab.up()
    assert on(lab, FIRST, "cat /usr/local/lib/okd-infra/bin/oc.version") == recovery.NEXT


def test_the_commands_work_without_the_second(lab):
    lab.vm(SECOND).cut_power()
    inspect_without(lab, SECOND, FIRST)
    assert "helper-2 does not answer" in lab.refused("reinstall", "--confirm", "okd")


def test_a_node_is_replaced_without_the_second(lab):
    assert "is back in service" in lab.say("replace", WORKER, "--yes")


def test_the_lab_stops_without_the_second_and_starts_with_it(lab):
    with lab.edited({"helper.count": 1, "loadBalancer.vip": None}):
        assert re.search("helper-2 must keep its VM.*\n.*okd-infra start", lab.refusal())
    lab.say("stop", "--force")
    lab.say("start")
    with lab.edited({"workers.compute.count": 0}):  # which a new cluster of one node needs
        lab.say("reinstall", "--dry-run")


def test_the_second_is_neither_replaced_nor_removed_until_its_backups_are_saved(lab):
    assert "only copy" in lab.refused("replace", SECOND, "--yes")
    lab.edit("helper.count", 1)
    lab.edit("loadBalancer.vip", None)
    assert "helper-2 must keep its VM: it holds the only copy" in lab.refusal()
    listed = backups(lab)
    lab.say("backup", "--scheduled", "--out", "saved")
    assert {folder.name for folder in lab.project.directory.glob("saved/2*")} == listed.keys()
    with lab.vms_touched() as touched:
        lab.up()
    assert (SECOND, "destroy") in touched


def test_one_that_is_added_later_stands_in_at_once(lab):
    for key, value in TWO_HELPERS.items():
        lab.edit(key, value)
    lab.up()
    assert is_serving_it(lab, SECOND)
    lab.vm(FIRST).cut_power()
    assert WORKER in lab.say("oc", "get", "nodes")


def test_a_dead_first_helper_is_replaced_as_the_refusals_say_and_then_a_node(lab):
    assert "no SSH to helper " in lab.say("repair", "--yes", check=False)
    assert "run: okd-infra replace helper" in lab.refused("replace", WORKER, "--yes")
    assert "delete the VM in the hypervisor" in lab.refused("replace", FIRST, "--yes")
    lab.vm(FIRST).destroy()
    for name in (FIRST, WORKER):
        assert "is back in service" in lab.say("replace", name, "--yes")
    assert is_serving_it(lab, FIRST)


def test_a_destroy_needs_no_first_helper(lab):
    lab.vm(FIRST).cut_power()
    lab.assert_destroy_leaves_nothing()
