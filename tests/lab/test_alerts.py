"""Alerts through a cluster's life, with two helpers. Each test goes on from the one before."""

import json
import time
from contextlib import closing

import pytest
import yaml

from tests.lab.support import Rehearsal
from tests.testbed.okd.cluster import monitoring
from tests.testbed.site import authority
from tests.testbed.site.webhook import TOKEN, Webhook
from tests.testbed.waiting import wait_until

pytestmark = [pytest.mark.lab, pytest.mark.soak]
NODE = "control-plane-2"
TEST = "resolved", "OkdInfraTest", "webhook"
LONGER_THAN_A_REPORT_TAKES = 35
OTHERS = "# Ada's note\n" + monitoring.default_config()


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with (
        Rehearsal("compact-ha", tmp_path_factory.mktemp("lab")) as lab,
        closing(Webhook.in_office(lab.network, authority.context_for_any_name())) as lab.webhook,
    ):
        lab.set_secret("alertsWebhook", lab.webhook.url)
        yield lab


def next_alerts(lab, count):
    wait_until(lambda: len(lab.webhook.deliveries) >= count, f"{count} alerts", 90)
    alerts = lab.webhook.alerts()
    lab.webhook.deliveries.clear()
    return alerts


def test_a_webhook_that_refuses_is_named_and_then_the_install_sends_only_its_test(lab):
    lab.webhook.status = 400
    assert "did not take a test message: it answers with HTTP status 400" in lab.failed_up()
    lab.webhook.status = 200
    lab.up()
    assert next_alerts(lab, 1) == [TEST]
    [ours, *_] = yaml.safe_load(monitoring.read_config(lab.okd.api))["receivers"]
    assert ours["webhook_configs"] == [{"url": lab.webhook.url, "send_resolved": True}]


def test_our_route_comes_back_when_somebody_replaces_the_configuration(lab):
    monitoring.write_config(lab.okd.api, OTHERS)
    wait_until(lambda: TOKEN in monitoring.read_config(lab.okd.api), "our receiver")
    assert monitoring.read_config(lab.okd.api).startswith("# Ada's note\n")


def test_an_outage_is_reported_once_though_the_webhook_is_down_and_the_helper_loses_power(lab):
    lab.webhook.status = 503
    lab.vm(NODE).cut_power()
    note = "sudo cat /var/lib/okd-infra/notes/alertsWebhook.json"
    wait_until(lambda: "503" in lab.ssh(lab.helper, note, check=False), "a try", 90, interval=2)
    assert "HTTP status 503" in lab.status()["extras"]["alertsWebhook"]
    lab.vm("helper").cut_power()
    lab.webhook.status = 200
    assert next_alerts(lab, 1) == [("firing", "OkdInfraHelperDown", "helper")]
    lab.vm("helper").start()
    assert next_alerts(lab, 1) == [("firing", "OkdInfraNodeDown", NODE)]
    lab.vm(NODE).start()
    assert sorted(next_alerts(lab, 2)) == [
        ("resolved", "OkdInfraHelperDown", "helper"),
        ("resolved", "OkdInfraNodeDown", NODE),
    ]


def test_a_planned_stop_is_quiet_even_with_a_helper_switched_on(lab):
    lab.say("stop", "--force")
    lab.vm("helper").start()
    lab.wait_for_ssh(lab.helper)
    time.sleep(LONGER_THAN_A_REPORT_TAKES)
    lab.say("start")
    assert lab.ssh(lab.helper, "sudo cat /var/lib/okd-infra/notes/stopped.json") == "false"
    assert lab.webhook.alerts() == []


def test_a_command_that_runs_an_update_keeps_the_deployed_webhook(lab):
    lab.set_secret("alertsWebhook", f"{lab.webhook.url}-pending")
    lab.say("replace", "helper-2", "--yes")
    on_new_helper = lab.ssh(str(lab.plan.helpers[1].ip), "sudo cat /etc/okd-infra/watch.json")
    assert json.loads(on_new_helper)["webhook"] == lab.webhook.url
    assert lab.webhook.alerts() == []


def test_the_address_is_in_no_output_log_command_line_or_plain_state(lab):
    files = [*lab.project.backend.rglob("*"), *lab.project.directory.glob("*")]
    places = [
        *map(str, lab.printed),
        *(file.read_text(errors="replace") for file in files if file.is_file()),
        lab.ssh(lab.helper, "sudo journalctl --merge; ps -efww; systemctl show 'okd-infra-*'"),
    ]
    assert "onhelper watch" in places[-1]
    assert [place[:200] for place in places if TOKEN in place] == []


def test_all_of_it_goes_with_the_secret(lab):
    lab.pulumi("config", "rm", "okd-infra:alertsWebhook")
    assert "removes the webhook from Alertmanager" in lab.say("diff", check=False)
    lab.up()
    assert monitoring.read_config(lab.okd.api) == OTHERS
    folders = "/etc/okd-infra /var/lib/okd-infra /run/okd-infra"
    for helper in lab.plan.helpers:
        left = f"sudo grep -rl {TOKEN} {folders}; pgrep -f 'onhelper [w]atch'"
        assert lab.ssh(str(helper.ip), left, check=False) == ""
