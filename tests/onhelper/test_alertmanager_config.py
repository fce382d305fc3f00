"""Our part of Alertmanager's configuration, judged by the real Alertmanager and amtool."""

import json
import re
import subprocess
import time
from contextlib import closing

import pytest
import yaml

from okd_infra.onhelper import alerts
from okd_infra.onhelper.alertmanager_config import Uneditable, edited
from okd_infra.onhelper.host import downloads, webhook
from okd_infra.onhelper.trouble import Trouble
from tests.testbed.okd.cluster.monitoring import default_config
from tests.testbed.site.webhook import Webhook
from tests.testbed.tools import IMAGES, require
from tests.testbed.waiting import wait_until

URL, SENT = "https://hooks.lab.test/hunter2", ["critical", "warning"]
OTHERS = """\
# Ask Ada before you change this.
route:
  receiver: mail
  routes:
    # The database team.
    - &database
      match: {team: 007, paged: yes}
      receiver: pager
      continue: true
    - <<: *database
      receiver: chat
      continue: false
    -
      matchers: ['team = "żółw"']
      receiver: chat
      mute_time_intervals: [day]
receivers:
  - name: mail  # all the rest
  - {name: pager}
  - name: chat
time_intervals:
  - name: day
    time_intervals: [{times: [{start_time: 09:00, end_time: 17:00}]}]
"""
CONFIGS = {
    "default": default_config(),
    "others": OTHERS,
    "json": json.dumps(yaml.safe_load(default_config())),
    "no routes": "route:\n  receiver: mail\nreceivers: [{name: mail}]\n",
    "null routes": "route:\n  routes:\n  receiver: mail\nreceivers:\n- name: mail",
    "one line": "{route: {receiver: mail}, receivers: [{name: mail}]}",
}
ALERTS = (
    ("severity=critical",),
    ("severity=warning",),
    ("severity=info",),
    ("severity=none", "alertname=Watchdog"),
    ("severity=warning", "team=007", "paged=yes"),
    ("severity=critical", "team=żółw"),
)


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    pool = IMAGES / "mirror/pool"
    package = next(pool.glob("prometheus-alertmanager_*"), pool / "prometheus-alertmanager")
    require("dpkg-deb", package)
    folder = tmp_path_factory.mktemp("alertmanager")
    subprocess.run(["dpkg-deb", "--extract", package, folder], check=True)
    return folder / "usr/bin"


@pytest.fixture
def amtool(programs, tmp_path):
    def receivers(text, *labels):
        (file := tmp_path / "config.yaml").write_text(text)
        command = [programs / "amtool", "config", "routes", "test", f"--config.file={file}"]
        done = subprocess.run([*command, *labels], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr + text
        return [name for name in done.stdout.strip().split(",") if name != "okd-infra-none"]

    return receivers


@pytest.mark.parametrize("name", CONFIGS)
def test_we_get_a_copy_and_every_other_receiver_keeps_its_alerts(name, amtool):
    before = CONFIGS[name]
    after = edited(before, URL, SENT, None)
    assert edited(after, URL, SENT, None) == after
    without = edited(after, None, SENT, None)
    assert "okd-infra" not in without
    assert amtool(without, *ALERTS[0]) == amtool(before, *ALERTS[0])
    for labels in ALERTS if name in ("default", "others") else ALERTS[:1]:
        ours = ["okd-infra"] if labels[0].removeprefix("severity=") in SENT else []
        assert amtool(after, *labels) == [*ours, *amtool(before, *labels)]


@pytest.mark.parametrize("name", ["default", "others", "json"])
def test_removal_gives_back_every_byte(name):
    first = edited(CONFIGS[name], URL, SENT, None)
    second = edited(first, "http://other.lab.test/", ["critical"], None)
    assert "hunter2" not in second
    assert edited(second, None, SENT, None) == CONFIGS[name]


def test_ours_follows_an_editor_that_rewrites_the_file_and_adds_a_route(amtool):
    config = yaml.safe_load(edited(default_config(), URL, SENT, None))
    config["route"]["routes"].insert(0, {"matchers": ["team = a"], "receiver": "Watchdog"})
    text = edited(yaml.safe_dump(config), URL, SENT, None)
    assert amtool(text, "severity=warning", "team=a") == ["okd-infra", "Watchdog"]
    assert "okd-infra" not in edited(yaml.safe_dump(config), None, SENT, None)


def test_a_route_of_others_to_our_receiver_stays_valid_without_the_address(amtool):
    text = edited(OTHERS, URL, SENT, None).replace("receiver: pager", "receiver: okd-infra")
    text = edited(text, None, SENT, None)
    assert "hunter2" not in text
    assert edited(text, None, SENT, None) == text
    assert amtool(text, "team=007", "paged=yes") == ["okd-infra", "chat"]


def test_the_proxy_is_named_only_where_the_configuration_has_none(amtool):
    proxy = "http://me:secret@proxy.lab.test:3128"
    assert proxy not in edited(default_config(), URL, SENT, proxy)
    assert proxy in (text := edited(OTHERS, URL, SENT, proxy))
    assert amtool(text, "severity=warning") == ["okd-infra", "mail"]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "route: [hunter2",
        "route: hunter2",
        "route: {receiver: a}\nreceivers: [hunter2]",
        "x: &x {routes: [{receiver: a}]}\nroute: {<<: *x, receiver: a}\nreceivers: [{name: a}]",
    ],
)
def test_what_cannot_be_edited_is_refused_and_not_quoted(text):
    with pytest.raises(Uneditable) as refusal:
        edited(text, URL, SENT, None)
    assert "hunter2" not in str(refusal.value)
    assert edited(text, None, SENT, None) == text


def shape(message):
    [alert] = message["alerts"]
    return [{key: type(value) for key, value in each.items()} for each in (message, alert)]


def test_one_receiver_takes_the_real_alertmanagers_messages_and_the_helpers(programs, tmp_path):
    require("unshare", root=True)
    quick = re.sub("(group_wait|group_interval): .*", r"\1: 200ms", default_config())
    with closing(Webhook()) as receiver:
        url = receiver.url.replace("//", "//me:p%40ss@") + "?a=b%20c"
        (file := tmp_path / "config.yaml").write_text(edited(quick, url, SENT, None))
        command = [
            # Debian's build reads its templates from /usr/share.
            *("unshare", "--mount", "sh", "-c", 'mount --bind "$0" /usr/share && exec "$@"'),
            programs.with_name("share"),
            *(programs / "prometheus-alertmanager", f"--config.file={file}"),
            *(f"--storage.path={tmp_path}", "--web.listen-address=127.0.0.1:0"),
            "--cluster.listen-address=",
        ]
        log = tmp_path / "log"
        with log.open("w") as output, subprocess.Popen(command, stderr=output) as server:
            try:
                listening = r'Listening on" address=(\S+)'
                wait_until(lambda: re.search(listening, log.read_text()) or server.poll(), "it")
                assert server.poll() is None, log.read_text()
                address = re.search(listening, log.read_text())[1]

                def fire(name, severity, *options):
                    add = (
                        programs / "amtool",
                        f"--alertmanager.url=http://{address}",
                        "alert",
                        "add",
                    )
                    labels = f"alertname={name}", f"severity={severity}"
                    subprocess.run([*add, *labels, *options], check=True)

                for name, severity in (
                    ("Watchdog", "none"),
                    ("Chat", "info"),
                    ("Fire", "critical"),
                ):
                    fire(name, severity, "--start=2020-01-01T00:00:00Z")
                wait_until(receiver.alerts, "the alert")
                now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
                fire("Fire", "critical", "--start=2020-01-01T00:00:00Z", f"--end={now}")
                wait_until(lambda: receiver.alerts()[1:], "its end")
            finally:
                server.kill()
        assert receiver.alerts() == [("firing", "Fire", None), ("resolved", "Fire", None)]
        ours = alerts.begun(Trouble("node", "a", "node a is down"), {}, time.time())
        webhook.post(url, downloads.DIRECT, ours)
    real, _, helpers = receiver.deliveries
    assert shape(helpers.message) == shape(real.message)
    assert helpers.path == real.path
    assert helpers.message["version"] == real.message["version"]
    assert ours["endsAt"] == real.message["alerts"][0]["endsAt"]
    for header in ("Authorization", "Content-Type"):
        assert helpers.headers[header] == real.headers[header]
