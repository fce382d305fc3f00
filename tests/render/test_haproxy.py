"""The real HAProxy and keepalived with our files. How fast they react is for the benchmark."""

import contextlib
import dataclasses
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import dns.resolver
import pytest

from okd_infra.plan import History
from okd_infra.render.files import File
from okd_infra.render.load_balancer import for_external_load_balancer as haproxy
from tests.testbed.waiting import wait_until

from .nodes import Connection, Node, connect_to, many_addresses, served_by
from .stacks import on_the_bed, with_credentials

pytestmark = pytest.mark.lab

PLAN, CREDENTIALS = on_the_bed()
ADDRESS = PLAN.helpers[0].ip
MASTERS = {machine.name for machine in PLAN.control_plane}
BACKENDS = {6443: "api", 443: "ingress-https", 80: "ingress-http"}
VICTIM = "control-plane-2"


@pytest.fixture(scope="module")
def nodes(bed):
    nodes = {machine.name: Node(bed, machine) for machine in PLAN.nodes}
    yield nodes
    for node in nodes.values():
        node.close()
        node.namespace.close()


@pytest.fixture(scope="module")
def sources(bed, unplanned_host):
    return many_addresses(unplanned_host, bed.network.subnet)


@pytest.fixture
def balancer(helper, nodes):
    helper.apply(PLAN, CREDENTIALS, "haproxy")
    wait_for(helper, "api", set(nodes))
    wait_for(helper, "ingress-https", MASTERS)
    return helper


@pytest.fixture
def ask_all(unplanned_host, sources):
    """Who serves a port for a crowd of clients. None stands for a lost request."""

    def ask_all(port):
        with ThreadPoolExecutor(10) as pool:
            return set(
                pool.map(lambda ip: served_by(unplanned_host, ADDRESS, port, source=ip), sources)
            )

    return ask_all


def wait_for(helper, backend, names):
    wait_until(lambda: helper.servers_up(backend) == names, f"{backend} to have {names}")


def test_every_ready_node_takes_its_share(balancer, ask_all):
    assert ask_all(6443) == MASTERS | {"bootstrap"}
    assert ask_all(443) == ask_all(80) == MASTERS


@pytest.mark.parametrize("fault", [Node.crashed, Node.without_power])
@pytest.mark.parametrize("port", BACKENDS)
def test_a_dead_node_costs_no_request(balancer, nodes, ask_all, port, fault):
    with fault(nodes[VICTIM]):
        assert not ask_all(port) & {None, VICTIM}


def test_a_draining_node_keeps_its_streams_and_gets_no_more(
    balancer, nodes, unplanned_host, sources, ask_all
):
    streams = [connect_to(VICTIM, unplanned_host, ADDRESS, port, sources) for port in BACKENDS]
    with nodes[VICTIM].unready():
        for port, backend in BACKENDS.items():
            wait_until(lambda name=backend: VICTIM not in balancer.servers_up(name), "the drain")
            assert not ask_all(port) & {None, VICTIM}
        with nodes[VICTIM].crashed():
            wait_until(lambda: VICTIM not in balancer.servers_up("api-alive"), "the last phase")
            assert [stream.ask() for stream in streams] == [VICTIM] * 3


def test_live_nodes_serve_while_none_is_ready(balancer, nodes, ask_all):
    with contextlib.ExitStack() as faults:
        faults.enter_context(nodes[VICTIM].without_power())
        for node in nodes.values():
            faults.enter_context(node.unready())
        for port, backend in BACKENDS.items():
            wait_for(balancer, backend, set())
            assert None not in ask_all(port)


def test_connections_outlast_a_stall_of_every_node(balancer, nodes, unplanned_host):
    with ThreadPoolExecutor() as pool, contextlib.ExitStack() as stall:
        for node in nodes.values():
            stall.enter_context(node.without_power())
        answers = [pool.submit(served_by, unplanned_host, ADDRESS, port) for port in BACKENDS]
        time.sleep(1.2)  # until the checks have given up on them
    assert all(answer.result() for answer in answers)


def test_streams_to_a_dead_node_are_closed(balancer, nodes, unplanned_host, sources):
    streams = [connect_to(VICTIM, unplanned_host, ADDRESS, port, sources) for port in BACKENDS]
    time.sleep(0.3)  # for the node's last segment to be acknowledged
    with nodes[VICTIM].without_power():
        for stream in streams:
            stream.wait_until_closed()


def test_slowness_is_not_death(balancer, nodes, unplanned_host):
    """For longer than any time-out but the day: slow checks, a silent stream, a paused upload."""
    silent = Connection(unplanned_host, ADDRESS, 6443)
    name = silent.ask()
    with nodes[VICTIM].slow_to_check(3):
        upload = Connection(unplanned_host, ADDRESS, 6443, timeout=60)
        assert upload.ask("PUT", "/8", bytes(32 << 20))
        assert all(VICTIM in balancer.servers_up(backend) for backend in BACKENDS.values())
    assert silent.ask() == name


def test_retiring_bootstrap_cuts_nothing_and_revives_nothing(balancer, nodes, unplanned_host):
    stream = connect_to("control-plane-1", unplanned_host, ADDRESS, 6443)
    answers, done = [], threading.Event()

    def ask_on():
        while not done.wait(0.002):
            answers.append(served_by(unplanned_host, ADDRESS, 6443))

    with nodes[VICTIM].answering_503(), ThreadPoolExecutor() as pool:
        wait_for(balancer, "api", set(nodes) - {VICTIM})
        for _ in range(4):
            pool.submit(ask_on)
        try:
            retired = dataclasses.replace(PLAN, history=History(bootstrap_retired=True))
            balancer.apply(retired, CREDENTIALS, "haproxy")
            wait_for(balancer, "api", MASTERS - {VICTIM})
            enough = len(answers) + 50
            wait_until(lambda: len(answers) > enough, "more requests")
        finally:
            done.set()
    assert set(answers[-20:]) == MASTERS - {VICTIM}
    assert None not in answers
    assert stream.ask() == "control-plane-1"


@pytest.mark.parametrize("clock_step", [0, -3600])
def test_only_a_new_process_holds_connections(balancer, nodes, clock_step):
    usual = File("/etc/haproxy/haproxy.cfg", haproxy(PLAN))
    text = usual.content.replace("inspect-delay 600ms", "inspect-delay 1h")
    text = text.replace("proc.started date(0,", f"proc.started date({-1000 * clock_step},")
    balancer.put(dataclasses.replace(usual, content=text))
    balancer.systemctl("restart", "haproxy")
    client = nodes[VICTIM].namespace
    for port in (*BACKENDS, 22623):
        wait_until(lambda port=port: served_by(client, ADDRESS, port, timeout=2), f"port {port}")


def test_only_planned_machines_get_machine_configs(balancer, nodes, unplanned_host):
    assert served_by(nodes[VICTIM].namespace, ADDRESS, 22623)
    assert not served_by(unplanned_host, ADDRESS, 22623)


def test_the_statistics_page_changes_nothing(balancer, unplanned_host):
    form = f"s={VICTIM}&b=api&action=maint"
    reply = unplanned_host.run(
        "curl", "-si", "--noproxy", "*", "-d", form, f"http://{ADDRESS}:9000/"
    )
    assert "st=DENY" in reply.stdout
    assert VICTIM in balancer.servers_up("api")


def test_the_shared_address_moves_when_it_must_and_only_then(bed, helper, nodes, unplanned_host):
    plan, credentials = with_credentials("compact-ha")
    shared = plan.shared_address
    first, second = helper, bed.helper(plan.helpers[1])

    def settles_on(holder):
        other = second if holder is first else first
        wait_until(lambda: holder.holds(shared) and not other.holds(shared), "the address")
        wait_until(lambda: served_by(unplanned_host, shared, 6443, timeout=1), "the API")
        assert resolves(f"api.{plan.zone}", shared) == str(shared)

    def resolves(name, server):
        with unplanned_host.entered():
            return str(dns.resolver.resolve_at(str(server), name)[0])

    def stays_on(holder):
        time.sleep(2.5)  # longer than a takeover takes
        assert [h for h in (first, second) if h.holds(shared)] == [holder]

    try:
        for each in (first, second):
            each.apply(plan, credentials, "dnsmasq", "haproxy", "keepalived")
        settles_on(first)
        with first.unplugged():
            wait_until(lambda: second.holds(shared), "the takeover")
            settles_on(second)
        stays_on(second)

        second.systemctl("stop", "haproxy")
        settles_on(first)
        second.systemctl("start", "haproxy")
        stays_on(first)

        first.systemctl("kill", "--signal=KILL", "haproxy")
        settles_on(second)
        wait_until(lambda: first.servers_up("api"), "HAProxy's restart")
        stays_on(second)
        second.cut_power()
        wait_until(lambda: first.holds(shared), "the address to come back")
    finally:
        second.cut_power()
        first.run("rm", "-r", "/etc/systemd/system/haproxy.service.d", check=False)
        first.run("systemctl", "daemon-reload")
        first.run("systemctl", "stop", "keepalived", check=False)
