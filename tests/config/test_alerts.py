"""The secret alertsWebhook, and what is rendered with and without it."""

import pytest

from okd_infra.config.models import Secrets
from okd_infra.config.stackfile import Document
from okd_infra.operations.redaction import redacted
from okd_infra.render import alerts, helper
from tests.render.stacks import with_credentials
from tests.stacks import plan_of, problems_of, settings

URL = "https://me:hunter2@hooks.lab.test/hunter2?token=hunter2"


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("hunter2.lab.test/hunter2", "is not an http or https URL"),
        ("ftp://hunter2.lab.test/", "is not an http or https URL"),
        ("https://me:hunter2/@hooks.lab.test/", "is not an http or https URL"),
        ("https://hunter2..test/", "is not an http or https URL"),
        ("https://hooks.lab.test/hunter2 x", "has a character"),
        ("https://hooks.lab.test/hunter2#x", "has a character"),
        ("https://hooks.lab.test/{{hunter2}}", "has a character"),
        ("http://localhost:8080/hunter2", "names localhost or a Service"),
        ("http://hunter2.alerts.svc/", "names localhost or a Service"),
    ],
)
def test_a_bad_address_is_refused_and_not_repeated(url, message):
    problems = problems_of(Document("stack", settings({"alertsWebhook": url})))
    [problem] = [each for each in problems if not each.is_warning]
    assert (problem.key, message in problem.message) == ("alertsWebhook", True)
    assert "hunter2" not in str(problems)


def test_a_severity_needs_the_webhook():
    problems = problems_of(Document("stack", settings("alerts.severity: info")), live=True)
    assert "alertsWebhook" in [problem.key for problem in problems]


@pytest.mark.parametrize(
    ("changes", "sent"),
    [
        (None, ["critical", "warning"]),
        ("alerts.severity: Critical", ["critical"]),
        ("alerts.severity: info", ["critical", "warning", "info"]),
    ],
)
def test_the_severity_is_the_lowest_that_is_sent(changes, sent):
    assert alerts.request(plan_of(changes), URL)["severities"] == sent


def test_only_one_file_holds_the_address_and_only_root_reads_it():
    plan, credentials = with_credentials("compact-ha", {"alertsWebhook": f"{URL}\n"})
    for machine in plan.helpers:
        parts = helper.parts(plan, machine, credentials)
        holding = [file for part in parts for file in part.files if URL in file.content]
        assert [(file.path, file.mode) for file in holding] == [
            ("/etc/okd-infra/watch.json", 0o600)
        ]
        assert "hunter2" not in str([part.service for part in parts])
    assert "hunter2" not in f"{credentials} {plan}"


def test_gather_masks_the_address():
    assert redacted(f"to {URL}.", Secrets.model_construct(alerts_webhook=URL)) == "to [secret]."
