"""What `init` picks from what Proxmox has. `doctor` then finds no fault with it."""

from collections import defaultdict
from ipaddress import IPv4Network

import pytest

from okd_infra.cli.interviews.free_addresses import ask_range
from okd_infra.cli.interviews.interview import Interview
from okd_infra.cli.interviews.questions import Questions
from okd_infra.config.stackfile import Document
from okd_infra.errors import UserError
from okd_infra.plan.load import load
from tests.stacks import settings
from tests.testbed.proxmox import Bridge, Storage, Vnet


@pytest.fixture
def lab(make_lab, monkeypatch):
    lab = make_lab()
    lab.host.bridges["vmbr0"] = Bridge(address="192.168.7.2/24", gateway="192.168.7.1")
    monkeypatch.setenv("PROXMOX_VE_API_TOKEN", lab.server.token.text)
    return lab


def plan_from(values):
    return load(Document("stack", values)).plan


def init(lab, takes_defaults=True, **flags):
    answers = defaultdict(lambda: None, endpoint=lab.server.endpoint, **flags)
    answers["release"] = settings()["cluster"]["version"]
    interview = Interview(answers, takes_defaults=takes_defaults)
    given, _ = interview.conduct(None, None, insecure=True)
    lab.plan = plan_from(given)
    interview.refuse_existing_lab(lab.plan)
    assert lab.faults() == []
    return lab.plan


def test_block_storage_and_the_management_bridge_come_first(lab):
    everything = {"images", "import", "iso"}
    lab.server.storages["nas"] = Storage("nas", "nfs", everything, 40_000, shared=True)
    lab.server.storages["san"] = Storage("san", "iscsi", {"images"}, 90_000)
    lab.server.vnets["dmz"] = Vnet()
    lab.host.bridges["backup"] = Bridge(address="10.9.0.2/24")
    lab.host.bridges["six"] = Bridge(address="fd00::2/64", gateway="fd00::1")
    chosen = init(lab).settings.proxmox
    assert (chosen.storage, chosen.image_storage, chosen.bridge) == ("local-lvm", "local", "vmbr0")


def test_a_vnet_gets_an_mtu_that_fits_and_no_vlan(lab):
    lab.server.vnets["dmz"] = Vnet()
    assert init(lab, bridge="dmz", network="10.1.0.0/24").settings.network.mtu == 1450
    assert lab.refusal() is None
    with pytest.raises(UserError, match="takes no VLAN tag"):
        init(lab, bridge="dmz", network="10.1.0.0/24", vlan="7")


@pytest.mark.parametrize("shape", ["single", "standard"])
def test_each_further_lab_gets_its_own_name_and_addresses(lab, shape):
    plans = []
    for _ in range(3):
        plans.append(init(lab, shape=shape))
        lab.create_own_vms(running=False)
    assert [plan.settings.cluster.name for plan in plans] == ["okd", "okd2", "okd3"]
    ranges = [plan.settings.network.range.replace("192.168.7.", "") for plan in plans]
    assert ranges == ["10-39", "40-69", "70-99"]
    addresses = [machine.ip for plan in plans for machine in plan.machines]
    assert len(set(addresses)) == len(addresses)
    with pytest.raises(UserError, match=r"already has the VMs of okd\.lab\.internal"):
        init(lab, name="okd")


@pytest.mark.parametrize(
    ("answer", "chosen"),
    [(None, ("iso", "static")), ("yes", ("iso", "static")), ("no", ("pxe", "dhcp"))],
)
def test_a_single_node_gets_a_static_address_unless_no_other_server_answers_dhcp(
    lab, answer, chosen
):
    lab.server.storages["images"] = Storage("images", "dir", {"import"}, 90_000)
    given = init(lab, shape="single", **{"other-dhcp": answer}).settings
    assert (given.cluster.boot, given.network.addressing) == chosen


def test_a_crowded_network_is_used_to_its_last_address():
    cidr, user = IPv4Network("192.168.7.0/24"), Questions({"range": None}, takes_defaults=True)
    holders = dict.fromkeys(list(cidr)[:249], "another")
    assert ask_range(user, settings(), holders) == "192.168.7.249-192.168.7.254"
    with pytest.raises(UserError, match="has 5 of the 6 addresses"):
        ask_range(user, settings(), holders | {cidr[249]: "another"})


def test_a_given_range_is_checked_and_its_fix_works(lab):
    with pytest.raises(UserError, match=r"helper would get 192\.168\.7\.2, which the host pve has"):
        init(lab, range="192.168.7.2-30")
    with pytest.raises(UserError, match=r"--range: .* is not inside network\.cidr"):
        init(lab, range="192.168.8.20-39")
    with pytest.raises(UserError, match="has 5 of the 9 addresses") as refusal:
        init(lab, shape="standard", range="192.168.7.20-24")
    plan = init(lab, shape="standard", range=str(refusal.value).split()[-1])
    assert sorted(machine.ip.packed[3] for machine in plan.machines) == [20, *range(22, 29)]


def test_a_second_helper_needs_a_second_host(lab):
    with pytest.raises(UserError, match="--helpers: two helpers on one host"):
        init(lab, helpers="2")
    with pytest.raises(UserError, match="use one of: 1, 2"):
        init(lab, helpers="3")


@pytest.fixture
def two_hosts(make_lab, monkeypatch):
    lab = make_lab("proxmox.hosts: [pve1, pve2]")
    lab.host.bridges["vmbr0"] = Bridge(address="192.168.7.50/24", gateway="192.168.7.1")
    monkeypatch.setenv("PROXMOX_VE_API_TOKEN", lab.server.token.text)
    return lab


@pytest.mark.parametrize(("shape", "hosts"), [("compact", ["pve1", "pve2"]), ("single", ["pve1"])])
def test_a_user_who_takes_every_default_gets_a_helper_on_each_host(
    two_hosts, monkeypatch, shape, hosts
):
    monkeypatch.setattr("sys.stdin.isatty", lambda: True)
    monkeypatch.setattr("typer.prompt", lambda _, default, **__: default)
    plan = init(two_hosts, takes_defaults=False, shape=shape)
    assert [helper.host for helper in plan.helpers] == hosts
    assert str(plan.shared_address) == ("192.168.7.39" if hosts[1:] else "None")


def test_a_script_gets_one_helper_unless_it_asks_for_two(two_hosts, capsys):
    six = "192.168.7.20-25"
    assert len(init(two_hosts, range=six).helpers) == 1
    assert "helper.count is 1" in capsys.readouterr().out
    with pytest.raises(UserError, match="has 6 of the 7 addresses") as refusal:
        init(two_hosts, helpers="2", range=six)
    assert len(init(two_hosts, helpers="2", range=str(refusal.value).split()[-1]).helpers) == 2
    with pytest.raises(UserError, match=r"loadBalancer\.vip would get 192\.168\.7\.50, which"):
        init(two_hosts, helpers="2", range="192.168.7.30-50")
