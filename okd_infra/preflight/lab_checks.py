"""The preflight checks of the lab network. The helper measures, and this module evaluates."""

import re
from collections.abc import Iterator

from okd_infra.findings import Finding, Level, waived
from okd_infra.onhelper.protocol import DRIFT, PROBE, Probe
from okd_infra.plan import Machine, Plan, mirrors
from okd_infra.preflight import dhcp_check, dns_checks
from okd_infra.remote.ssh import Shell
from okd_infra.render import facts

_ETCD_SYNC_MS = 10
_MOST_PINGS = 60


def check_lab(
    plan: Plan, shell: Shell, *, helper: Machine | None = None, only_faults: bool = False
) -> list[Finding]:
    """`helper` is the one that `shell` logs in to, by default the first."""
    helper = helper or plan.helpers[0]
    questions = dns_checks.questions(plan, _outside_name(plan))
    request = _request(plan, helper, questions)
    # DHCP is the slowest probe, and it can find a fault only with the agent installer.
    if only_faults and not plan.is_agent:
        request["asks_dhcp"] = False
    seen = shell.call(PROBE, request)
    answers = dict(zip(questions, seen["answers"], strict=True))
    checks = {
        "addresses": _addresses(plan, seen["owners"]),
        "dhcp": _dhcp(plan, seen["dhcp_servers"]),
        "upstream-dns": dns_checks.upstream(plan, answers),
        "records": dns_checks.records(plan, answers),
        "registry": _registry(seen["registries"]),
        "mtu": _mtu(plan, seen["mtu"], seen["pings"]),
        "disk-latency": _disk(plan, helper, seen["sync_ms"] or 0),
    }
    findings: list[Finding] = []
    for name, found in checks.items():
        findings += [waived(name)] if name in plan.settings.preflight.skip else found
    return [finding for finding in findings if finding.level != "ok" or not only_faults]


def check_files(plan: Plan, shell: Shell) -> list[Finding]:
    if "files" in plan.settings.preflight.skip:
        return [waived("files")]
    drift, name = shell.call(DRIFT, None), shell.login.name
    faults = [f"{path} was changed by hand" for path in drift["edited"]]
    faults += [f"{unit} is stopped" for unit in drift["stopped"]]
    return [
        Finding("files", "warning", f"on {name}, {fault}", "run: okd-infra repair")
        for fault in faults
    ] or [Finding("files", "ok", f"{name} is as the last update left it")]


def _outside_name(plan: Plan) -> str:
    """A name outside the cluster's zone that the nodes must resolve."""
    return re.split("[:/]", mirrors.as_pulled(plan, mirrors.RELEASE_REGISTRY))[0]


def _request(plan: Plan, helper: Machine, questions: list[dns_checks.Question]) -> Probe:
    skip = plan.settings.preflight.skip
    others = [str(machine.ip) for machine in plan.machines if machine != helper]
    names = [name for given in plan.settings.cluster.image_mirrors for name in given.mirrors]
    names += mirrors.of_offline_registry(plan).values()
    registries = sorted({name.split("/")[0] for name in names} or {mirrors.RELEASE_REGISTRY})
    return Probe(
        own_address=str(helper.ip),
        arp=[] if "addresses" in skip else list(_expected_macs(plan)),
        asks_dhcp="dhcp" not in skip and plan.settings.network.addressing == "dhcp",
        dns=[question.wire() for question in questions],
        registries=[] if "registry" in skip else [f"https://{name}/v2/" for name in registries],
        ping=[] if "mtu" in skip else [str(plan.gateway), *others[:_MOST_PINGS]],
        mtu=plan.settings.network.mtu,
        times_disk="disk-latency" not in skip,
        web=facts.internet_access(plan),
    )


def _expected_macs(plan: Plan) -> dict[str, tuple[str, set[str]]]:
    """For each planned address, the key that sets it and the MACs that may answer for it."""
    known = plan.vms + plan.existing_nodes
    owners = {str(machine.ip): (machine.keys["ip"], {machine.mac.lower()}) for machine in known}
    any_of_ours = {machine.mac.lower() for machine in known}
    if plan.entry_mode == "cluster":
        owners[str(plan.api_addresses[0])] = "loadBalancer.apiVip", any_of_ours
        owners[str(plan.ingress_addresses[0])] = "loadBalancer.ingressVip", any_of_ours
    if plan.shared_address and not plan.settings.helper.existing:
        owners[str(plan.shared_address)] = "loadBalancer.vip", any_of_ours
    return owners


def _addresses(plan: Plan, macs_by_address: dict[str, str]) -> Iterator[Finding]:
    expected = _expected_macs(plan)
    taken = {
        address: mac for address, mac in macs_by_address.items() if mac not in expected[address][1]
    }
    for address, mac in taken.items():
        fix = f"free it, or change {expected[address][0]}"
        yield Finding("addresses", "error", f"{address} is in use by {mac}", fix)
    if not taken:
        yield Finding("addresses", "ok", "no other machine uses a planned address")


def _dhcp(plan: Plan, servers: list[str]) -> Iterator[Finding]:
    others = ", ".join(sorted(set(servers) - {str(helper.ip) for helper in plan.helpers}))
    if plan.settings.network.addressing == "static":
        yield Finding("dhcp", "ok", "nodes have static addresses")
    elif not others:
        yield Finding("dhcp", "ok", "no other server competes for the nodes")
    elif plan.is_agent:
        yield dhcp_check.conflict(plan, others)
    else:
        yield Finding("dhcp", "ok", f"{others} also answers, but nodes get static addresses")


def _registry(errors: dict[str, str | None]) -> Iterator[Finding]:
    level: Level = "error" if all(errors.values()) else "warning"
    fix = "check the route to the internet: network.gateway, cluster.proxy and cluster.trustBundle"
    for url, error in errors.items():
        if error:
            yield Finding("registry", level, f"{url} cannot be reached: {error}", fix)
        else:
            yield Finding("registry", "ok", f"{url} answers")


def _mtu(plan: Plan, own: int, pings: dict[str, dict[str, bool]]) -> Iterator[Finding]:
    mtu = plan.settings.network.mtu
    fix = "raise the MTU of every bridge and switch port on the way, or lower network.mtu"
    answering = [address for address, echoes in pings.items() if echoes["small"]]
    if own < mtu:
        yield Finding("mtu", "warning", f"not checked: the helper's own MTU is {own}", fix)
    elif not pings:
        yield Finding("mtu", "warning", "not checked: the helper has no ping program yet")
    elif lossy := [address for address in answering if not pings[address]["full"]]:
        level: Level = "warning" if lossy == [str(plan.gateway)] else "error"
        yield Finding("mtu", level, f"packets of {mtu} bytes do not reach {', '.join(lossy)}", fix)
    elif answering:
        yield Finding("mtu", "ok", f"packets of {mtu} bytes reach all {len(answering)} that answer")
    else:
        yield Finding("mtu", "warning", "not checked: no other machine answers a ping")


def _disk(plan: Plan, helper: Machine, milliseconds: float) -> Iterator[Finding]:
    storage = "the helper's disk" if plan.settings.helper.existing else helper.disks[0].storage
    message = f"a sync on {storage} takes {milliseconds:.1f} ms at the 99th percentile"
    if milliseconds > _ETCD_SYNC_MS:
        fix = f"etcd needs {_ETCD_SYNC_MS} ms or less; put controlPlane.storage on SSDs"
        yield Finding("disk-latency", "warning", message, fix)
    else:
        yield Finding("disk-latency", "ok", message)
