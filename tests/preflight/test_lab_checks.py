"""The verdicts on what a helper has measured."""

import base64

import dns.message
import dns.rcode
import dns.rrset
import pytest

from okd_infra.findings import as_text
from okd_infra.preflight import lab_checks
from tests.stacks import plan_of

GATEWAY, MASTER, SITE_DNS = "192.168.7.1", "192.168.7.21", "192.168.7.2"
OWN_DNS = f"dns: {{mode: external, servers: [{SITE_DNS}]}}"
AGENT = "cluster.installer: agent"
FOREIGN_MAC = "aa:bb:cc:dd:ee:ff"


class Helper:
    """Answers a probe as a sound lab would, but for what it is told."""

    def __init__(self, plan, records=None, silent=(), failing=(), unaware=(), **measured):
        self.helper, self.asked = plan.helpers[0], None
        self._measured, self._silent, self._failing = measured, silent, failing
        self._unaware, self.login = unaware, self.helper
        self._zone = {("quay.io", "A"): ["203.0.113.7"]}
        for name, kind, value in plan.dns_records:
            self._zone.setdefault((name, kind), []).append(value + "." * (kind == "PTR"))
        self._zone |= records or {}

    def call(self, rpc, request=None):
        self.asked = request
        if rpc.name == "drift":
            return {"edited": [], "stopped": []} | self._measured
        return {
            "owners": {},
            "dhcp_servers": [],
            "sync_ms": 2.0 if request["times_disk"] else None,
            "registries": dict.fromkeys(request["registries"]),
            "pings": {GATEWAY: {"small": True, "full": True}},
            "answers": [self._answer(*query) for query in request["dns"]],
            "mtu": request["mtu"],
        } | self._measured

    def _answer(self, server, query):
        if server in self._silent:
            return None
        reply = dns.message.make_response(dns.message.from_wire(base64.b64decode(query)))
        [question] = reply.question
        name, kind = question.name.to_text(omit_final_dot=True), question.rdtype.name
        wildcard = self._zone.get((f"*.{name.partition('.')[2]}", kind))
        if server in self._failing:
            reply.set_rcode(dns.rcode.SERVFAIL)
        elif server in self._unaware and name != "quay.io":
            reply.set_rcode(dns.rcode.NXDOMAIN)
        elif values := self._zone.get((name, kind), wildcard):
            reply.answer.append(dns.rrset.from_text(question.name, 60, "IN", kind, *values))
        else:
            reply.set_rcode(dns.rcode.NXDOMAIN)
        return base64.b64encode(reply.to_wire()).decode()


def faults(changes="", **seen):
    plan = plan_of(changes)
    return [f for f in lab_checks.check_lab(plan, Helper(plan, **seen)) if f.level != "ok"]


def echoes(*lossy):
    return {ip: {"small": True, "full": ip not in lossy} for ip in (GATEWAY, MASTER)}


@pytest.mark.parametrize(
    ("changes", "seen"),
    [
        ("", {}),
        (OWN_DNS, {}),
        (f"{OWN_DNS}, loadBalancer.mode: dns", {}),
        (
            OWN_DNS,
            {"records": {("21.7.168.192.in-addr.arpa", "PTR"): ["Control-Plane-1.OKD.lab.test."]}},
        ),
        ("", {"owners": {MASTER: plan_of().control_plane[0].mac.lower()}}),
        ("", {"sync_ms": 10.0}),
        ("", {"dhcp_servers": [GATEWAY]}),  # these nodes' addresses are on their command line
        (AGENT, {"dhcp_servers": ["192.168.7.10"]}),
        (f"{AGENT}, cluster.boot: iso, network.addressing: static", {"dhcp_servers": [GATEWAY]}),
        ("cluster.proxy.https: 'http://192.168.7.2:3128'", {"records": {("quay.io", "A"): []}}),
    ],
)
def test_a_sound_lab_passes(changes, seen):
    assert faults(changes, **seen) == []


@pytest.mark.parametrize(
    ("changes", "seen", "verdict", "words"),
    [
        (
            "",
            {"owners": {MASTER: FOREIGN_MAC}},
            "error addresses",
            [FOREIGN_MAC, "controlPlane.firstIp"],
        ),
        (
            "helper.count: 2, loadBalancer.vip: 192.168.7.5",
            {"owners": {"192.168.7.5": FOREIGN_MAC}},
            "error addresses",
            ["loadBalancer.vip"],
        ),
        (AGENT, {"dhcp_servers": [GATEWAY]}, "error dhcp", [GATEWAY, "addressing: static"]),
        ("", {"sync_ms": 10.5}, "warning disk-latency", ["local-lvm takes 10.5 ms", "SSD"]),
        ("network.mtu: 9000", {"pings": echoes(MASTER)}, "error mtu", ["9000 bytes", MASTER]),
        ("network.mtu: 9000", {"pings": echoes(GATEWAY)}, "warning mtu", [GATEWAY]),
        ("network.mtu: 9000", {"mtu": 1500}, "warning mtu", ["not checked", "1500"]),
        ("", {"pings": {}}, "warning mtu", ["not checked"]),
        ("", {"registries": {"https://a/v2/": "timed out"}}, "error registry", ["timed out"]),
        (
            "",
            {"registries": {"https://a/v2/": "timed out", "https://b/v2/": None}},
            "warning registry",
            ["https://a/v2/"],
        ),
        ("", {"silent": [GATEWAY]}, "error upstream-dns", [GATEWAY, "dns.forwarders"]),
        ("", {"failing": [GATEWAY]}, "error upstream-dns", ["does not resolve quay.io"]),
        ("", {"answers": ["AAAA"]}, "error upstream-dns", [GATEWAY]),
        (
            f"dns.forwarders: [{GATEWAY}, {SITE_DNS}]",
            {"silent": [SITE_DNS]},
            "warning upstream-dns",
            [SITE_DNS],
        ),
    ],
)
def test_each_fault_gets_one_finding(changes, seen, verdict, words):
    [finding] = faults(changes, **seen)
    assert f"{finding.level} {finding.check}" == verdict
    assert all(word in as_text([finding]) for word in words)


def test_each_missing_or_wrong_record_is_named():
    wrong = {
        ("api-int.okd.lab.test", "A"): [],
        ("*.apps.okd.lab.test", "A"): [],
        ("api.okd.lab.test", "A"): ["192.168.7.10", "192.168.7.99"],
        ("21.7.168.192.in-addr.arpa", "PTR"): ["old.lab.test."],
    }
    found = faults(OWN_DNS, records=wrong)
    assert {finding.level for finding in found} == {"error"}
    assert {finding.message.removeprefix(f"on {SITE_DNS}, ") for finding in found} == {
        "api-int.okd.lab.test A is missing; it should be 192.168.7.10",
        "*.apps.okd.lab.test A is missing; it should be 192.168.7.10",
        "api.okd.lab.test A is 192.168.7.10, 192.168.7.99; it should be 192.168.7.10",
        "21.7.168.192.in-addr.arpa PTR is old.lab.test; it should be control-plane-1.okd.lab.test",
    }
    assert as_text(found).count("okd-infra render") == 1


def test_a_wildcard_over_the_whole_zone_is_an_error():
    [finding] = faults(OWN_DNS, records={("*.okd.lab.test", "A"): ["192.168.7.10"]})
    assert "every name in okd.lab.test resolves" in finding.message


def test_every_server_is_asked_and_a_dead_one_is_named_once():
    found = faults(
        f"dns: {{mode: external, servers: [{SITE_DNS}, 192.168.7.3]}}", silent=["192.168.7.3"]
    )
    assert [f.message for f in found if f.level == "error"] == ["192.168.7.3 does not answer"]


def test_a_waived_check_is_neither_measured_nor_judged():
    checks = "addresses, dhcp, upstream-dns, records, registry, mtu, disk-latency"
    plan = plan_of(f"{OWN_DNS}, {AGENT}, preflight.skip: [{checks}]")
    helper = Helper(plan, owners={MASTER: FOREIGN_MAC}, dhcp_servers=[GATEWAY])
    assert {f.message for f in lab_checks.check_lab(plan, helper)} == {"waived by preflight.skip"}
    asked = ("arp", "asks_dhcp", "dns", "registries", "ping", "times_disk")
    assert not any(helper.asked[key] for key in asked)


def test_edited_files_and_stopped_daemons_point_at_repair():
    plan = plan_of()
    found = lab_checks.check_files(plan, Helper(plan, edited=["/etc/a.conf"], stopped=["nginx"]))
    assert [(finding.message, finding.fix) for finding in found] == [
        ("on helper, /etc/a.conf was changed by hand", "run: okd-infra repair"),
        ("on helper, nginx is stopped", "run: okd-infra repair"),
    ]
    assert [finding.level for finding in lab_checks.check_files(plan, Helper(plan))] == ["ok"]


@pytest.mark.parametrize(
    ("second", "advice"),
    [("8.8.8.8", "have your own servers forward"), ("192.168.7.1", "if it is your own, load")],
)
def test_a_second_server_that_knows_no_record_is_to_be_taken_out(second, advice):
    servers = f"dns: {{mode: external, servers: [{SITE_DNS}, {second}]}}"
    [finding] = faults(servers, unaware=[second])
    assert finding.level == "error"
    assert finding.message.startswith(f"nodes may ask {second} ")
    assert finding.fix.startswith("take it out of dns.servers") and advice in finding.fix


def test_ones_own_server_without_the_zones_is_told_to_load_them():
    assert faults(OWN_DNS, unaware=[SITE_DNS])[-1].fix.startswith("load the zone files")


@pytest.mark.parametrize("changes", ["", AGENT])
def test_an_update_waits_for_dhcp_offers_only_where_one_would_be_a_fault(changes):
    helper = Helper(plan := plan_of(changes), dhcp_servers=[GATEWAY])
    found = lab_checks.check_lab(plan, helper, only_faults=True)
    assert found == faults(changes, dhcp_servers=[GATEWAY])
    assert helper.asked["asks_dhcp"] == bool(found) == (changes == AGENT)


def test_a_helper_without_ping_says_so():
    [found] = faults(pings={})
    assert (found.check, found.level) == ("mtu", "warning") and "no ping program" in found.message
