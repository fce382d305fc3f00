"""Builds the queries that the helper sends to the site's DNS servers, and judges the answers."""

import base64
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import dns.exception
import dns.message
import dns.rcode
import dns.rdatatype

from okd_infra.config.resolvers import TAKE_IT_OUT, is_public_resolver
from okd_infra.findings import Finding, Level
from okd_infra.plan import Plan

_ANY_APP = "okd-infra-probe"
_MUST_NOT_RESOLVE = "validatenowildcarddns"  # the name that the agent installer tries
_LOAD_ZONES = "load the zone files that okd-infra render --out DIR writes under external/"


class Question(NamedTuple):
    check: str
    server: str
    name: str
    type: str

    def wire(self) -> list[str]:
        query = dns.message.make_query(self.name, self.type, use_edns=0)
        return [self.server, base64.b64encode(query.to_wire()).decode()]


Answers = Mapping[Question, str | None]


def questions(plan: Plan, outside_name: str) -> list[Question]:
    asked = [Question("upstream-dns", str(s), outside_name, "A") for s in plan.upstream_dns]
    for server in plan.settings.dns.servers:
        asked += [Question("records", str(server), *key) for key in _expected(plan)]
    return [question for question in asked if question.check not in plan.settings.preflight.skip]


def _expected(plan: Plan) -> dict[tuple[str, str], set[str]]:
    expected: dict[tuple[str, str], set[str]] = {(f"{_MUST_NOT_RESOLVE}.{plan.zone}", "A"): set()}
    for name, kind, value in plan.dns_records:
        expected.setdefault((name.replace("*", _ANY_APP), kind), set()).add(value)
    return expected


def _values(question: Question, answer: str | None) -> set[str] | None:
    """The record values in an answer. None if the server gave no usable answer."""
    try:
        message = dns.message.from_wire(base64.b64decode(answer or ""))
    except dns.exception.DNSException:
        return None
    if message.rcode() not in (dns.rcode.NOERROR, dns.rcode.NXDOMAIN):
        return None
    wanted = [
        found for found in message.answer if found.rdtype == dns.rdatatype.from_text(question.type)
    ]
    return {item.to_text().lower().removesuffix(".") for found in wanted for item in found}


def upstream(plan: Plan, answers: Answers) -> Iterator[Finding]:
    cluster = plan.settings.cluster
    asked = {q: _values(q, answer) for q, answer in answers.items() if q.check == "upstream-dns"}
    needs_outside_names = not (cluster.proxy or cluster.image_mirrors or cluster.offline)
    level: Level = "error" if needs_outside_names and not any(asked.values()) else "warning"
    key = "dns.servers" if plan.settings.dns.servers else "dns.forwarders"
    for question, values in asked.items():
        if values or (values is not None and not needs_outside_names):
            yield Finding("upstream-dns", "ok", f"{question.server} answers")
        else:
            message = f"{question.server} does not resolve {question.name}"
            yield Finding("upstream-dns", level, message, f"set {key} to servers that do")


def records(plan: Plan, answers: Answers) -> Iterator[Finding]:
    expected = _expected(plan)
    servers = {
        server: {
            q: a for q, a in answers.items() if (q.check, q.server) == ("records", str(server))
        }
        for server in plan.settings.dns.servers
    }
    with_records = {
        s for s, asked in servers.items() if any(_values(*item) for item in asked.items())
    }
    for server, asked in servers.items():
        faults = [
            fault
            for question, answer in asked.items()
            if (fault := _fault(question, _values(question, answer) or set(), expected))
        ]
        lacks_records = f"nodes may ask {server} for the cluster's names, which it does not have"
        if faults and is_public_resolver(server):
            yield Finding(
                "records", "error", f"{lacks_records}: it is a public resolver", TAKE_IT_OUT
            )
        elif not any(asked.values()):
            yield Finding("records", "error", f"{server} does not answer", "check dns.servers")
        elif server not in with_records and (with_records or server.is_global):
            fix = f"take it out of dns.servers; or, if it is your own, {_LOAD_ZONES}"
            yield Finding("records", "error", lacks_records, fix)
        elif faults:
            for fault in faults:
                fix = _LOAD_ZONES if fault == faults[-1] else ""
                yield Finding("records", "error", f"on {server}, {fault}", fix)
        else:
            yield Finding("records", "ok", f"{server} has all {len(plan.dns_records)} records")


def _fault(
    question: Question, found: set[str], expected: Mapping[tuple[str, str], set[str]]
) -> str | None:
    wanted = expected[question.name, question.type]
    record = f"{question.name.replace(_ANY_APP, '*')} {question.type}"
    if found == wanted:
        return None
    if not wanted:
        return f"every name in {question.name.partition('.')[2]} resolves; only *.apps may"
    should = ", ".join(sorted(wanted))
    if not found:
        return f"{record} is missing; it should be {should}"
    return f"{record} is {', '.join(sorted(found))}; it should be {should}"
