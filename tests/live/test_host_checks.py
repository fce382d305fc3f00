import re
from contextlib import ExitStack

import pytest

from okd_infra.config.models import PREFLIGHT_CHECKS
from okd_infra.live import host_rules
from okd_infra.live.findings import Finding, as_text
from okd_infra.live.host_checks import check_hosts
from okd_infra.live.privileges import needs
from okd_infra.live.proxmox import Bridge, Proxmox
from tests.stacks import EXAMPLES, example_plan, plan_of, settings
from tests.testbed import proxmox as stand_in

ISO = "cluster.installer: agent, cluster.boot: iso"


class Lab:
    def __init__(self, server, plan):
        self.server, self.plan, self.host = server, plan, next(iter(server.hosts.values()))

    def findings(self, **options):
        api = Proxmox(self.server.endpoint, self.server.token.text, insecure=True)
        return check_hosts(self.plan, api, **options)

    def faults(self, **options):
        return [finding for finding in self.findings(**options) if finding.level != "ok"]

    def levels(self, **options):
        return [(finding.check, finding.level) for finding in self.faults(**options)]

    def create_own_vms(self):
        for m in self.plan.vms:
            config = {"memory": m.memory_mib, "tags": self.plan.tag, "net0": f"virtio={m.mac}"}
            self.server.add_foreign_vm(m.vm_id, m.name, host=m.host, **config)


@pytest.fixture
def make_lab(tmp_path):
    def make(changes=None, *, example=None):
        server = servers.enter_context(stand_in.Proxmox(example or settings(changes), tmp_path))
        return Lab(server, example_plan(example.stem) if example else plan_of(changes))

    with ExitStack() as servers:
        yield make


@pytest.fixture
def lab(make_lab):
    return make_lab()


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_a_fit_host_passes_and_is_only_read(make_lab, example):
    lab = make_lab(example=example)
    assert [(f.check, f.level) for f in lab.findings()] == [(c, "ok") for c in PREFLIGHT_CHECKS[:8]]
    assert {request.split()[0] for request in lab.server.requests} == {"GET"}


def test_the_pveum_line_grants_all_that_a_bare_token_lacks(make_lab):
    lab = make_lab("proxmox: {endpoint: pve, pool: lab, startOrder: true}, finish.snapshot: true")
    lab.server.token.acl = {}
    fix = lab.faults()[0].fix
    assert fix.endswith("--roles OkdInfra --users okd-infra@pve --tokens 'okd-infra@pve!pulumi'")
    lab.server.token.grant(*re.search(r"--privs (\S+)", fix)[1].split(","))
    assert lab.faults() == []


def test_a_missing_privilege_is_one_error(lab):
    lab.server.token.revoke("Sys.Audit")
    (error,) = [finding for finding in lab.findings() if finding.level == "error"]
    assert error.message == "okd-infra@pve!pulumi lacks Sys.Audit on /nodes/pve"


@pytest.mark.parametrize(
    ("changes", "added"),
    [
        ("proxmox.startOrder: true", {"Sys.Modify"}),
        ("proxmox.pool: lab", {"Pool.Allocate", "Pool.Audit"}),
        ("finish.snapshot: true", {"VM.Snapshot"}),
        (ISO, {"Datastore.Allocate", "Datastore.AllocateTemplate"}),
    ],
)
def test_privileges_follow_the_settings(changes, added):
    def wanted(more):
        plan = plan_of(f"helper: {{existing: true, ip: 192.168.7.5}}, {more}")
        return {privilege for need in needs(plan) for privilege in need.privileges}

    assert wanted(changes) - wanted("") == added


def test_a_grant_on_the_pool_will_do_but_the_pool_must_exist(make_lab):
    lab = make_lab("proxmox.pool: lab")
    lab.server.token.acl["/vms"] = set()
    assert lab.faults() == []
    lab.server.pools.clear()
    assert [f.fix for f in lab.faults()] == ["run on a host: pveum pool add lab"]


def test_an_old_proxmox_is_refused(lab):
    lab.server.version = "8.3.5"
    assert lab.faults() == [
        Finding("version", "error", "pve runs Proxmox VE 8.3.5", "upgrade it to 8.4 or later")
    ]


def test_an_absent_host_is_one_error_and_nothing_passes_unseen(lab):
    lab.plan = plan_of("proxmox.hosts: [pve9]")
    first, *others = lab.faults()
    assert (first.message, first.fix) == (
        "Proxmox has no host named pve9",
        "set proxmox.hosts to some of: pve",
    )
    assert {(f.level, f.message) for f in others} == {("warning", "not checked on pve9")}


def test_the_pvesm_line_keeps_other_content(make_lab):
    lab = make_lab(f"{ISO}, proxmox.hosts: [pve1, pve2]")
    lab.server.storages["local"].content = {"backup", "snippets"}
    (fault,) = lab.faults()
    assert fault.fix.endswith(": pvesm set local --content backup,import,iso,snippets")


@pytest.mark.parametrize(
    ("changes", "fix"),
    [
        ("proxmox.storage: tank", "set proxmox.storage to one of: local-lvm"),
        ("proxmox.imageStorage: local-lvm", "set proxmox.imageStorage to one of: local"),
        ("proxmox.bridge: vmbr9", "set proxmox.bridge to one of: vmbr0"),
    ],
)
def test_a_wrong_name_is_answered_with_the_right_ones(lab, changes, fix):
    lab.plan = plan_of(changes)
    assert [(f.level, f.fix) for f in lab.faults()] == [("error", fix)]


@pytest.mark.parametrize(
    ("kind", "free", "level", "message"),
    [
        ("lvmthin", 300, "warning", "the new disks can grow to 520 GiB"),
        ("lvmthin", 50, "error", "the install needs 90 GiB"),
        ("lvm", 300, "error", "the install needs 520 GiB"),
    ],
)
def test_space(lab, kind, free, level, message):
    lab.server.storages["local-lvm"].type = kind
    lab.server.storages["local-lvm"].total_gib = free
    assert [(f.level, f.message) for f in lab.faults()] == [
        (level, f"local-lvm on pve has {free} GiB free; {message}")
    ]


def test_shared_storage_holds_the_disks_of_every_host(make_lab):
    lab = make_lab("proxmox.hosts: [a, b, c], proxmox.storage: ceph")
    lab.server.storages["ceph"].total_gib = 400
    assert [f.message for f in lab.faults()] == [
        "ceph has 400 GiB free; the new disks can grow to 520 GiB"
    ]


PORTS = frozenset({"eno1"})


@pytest.mark.parametrize(
    ("changes", "bridge", "expected"),
    [
        ("network.mtu: 9000", {"mtu": 1500}, ["error: has MTU 1500, under network.mtu 9000"]),
        ("network.mtu: 9000", {}, ["warning: has MTU 1500, under network.mtu 9000"]),
        ("", {"is_active": False}, ["error: is not active"]),
        ("proxmox.vlan: 20", {}, ["error: has no port to carry VLAN 20"]),
        ("proxmox.vlan: 20", {"ports": PORTS}, []),
        (
            "proxmox.vlan: 20",
            {"ports": PORTS, "vlans": (range(2, 11),)},
            ["error: does not pass VLAN 20"],
        ),
        (
            "proxmox.hosts: [pve, pve2]",
            {},
            ["warning: has no port, so VMs on other hosts may be out of reach"],
        ),
    ],
)
def test_bridge(changes, bridge, expected):
    findings = host_rules.bridge(plan_of(changes), "pve", {"vmbr0": Bridge("vmbr0", **bridge)})
    assert [f"{f.level}: {f.message.removeprefix('vmbr0 on pve ')}" for f in findings] == expected


def test_an_id_or_a_mac_of_another_guest_is_named(make_lab):
    lab = make_lab("helper: {vmId: 500, mac: 'BC:24:11:0A:00:01'}")
    lab.server.add_foreign_vm(500, "nas")
    lab.server.add_foreign_vm(501, "web", net1="virtio=bc:24:11:0a:00:01,bridge=vmbr0")
    assert [(f.message, f.fix) for f in lab.faults()] == [
        ("VM id 500 of helper is taken by nas on pve", "remove that guest, or set helper.vmId"),
        (
            "MAC BC:24:11:0A:00:01 of helper is taken by web (501)",
            "remove that guest, or set helper.mac",
        ),
    ]


def test_an_id_is_found_taken_even_outside_the_tokens_pool(make_lab):
    lab = make_lab("proxmox.pool: lab, helper.vmId: 500")
    lab.server.add_foreign_vm(500, "nas")
    lab.server.token.acl["/vms"] = set()
    assert lab.levels() == [("ids", "error")]


def test_own_vms_are_no_clash_and_count_once(lab):
    lab.host.memory_mib = 72 << 10
    lab.create_own_vms()
    lab.server.storages["local-lvm"].total_gib = 1
    assert lab.faults() == []


def test_three_masters_and_a_bootstrap_do_not_fit_64_gib(lab):
    lab.host.memory_mib = 64 << 10
    assert [(f.level, f.message) for f in lab.faults()] == [
        (
            "error",
            "the stack needs 68 GiB on pve while the bootstrap node runs; "
            "the host has 64 GiB and needs 2 GiB itself",
        )
    ]
    lab.plan = plan_of("bootstrap: false")
    assert lab.faults() == []


def test_memory_of_running_guests_is_an_error_and_a_cache_only_a_warning(lab):
    lab.host.memory_mib = 96 << 10
    guest = lab.server.add_foreign_vm(500, "nas", memory=32 << 10)
    assert lab.levels() == [("memory", "error")]
    guest.cut_power()
    assert lab.levels() == []
    lab.host.own_memory_mib = 48 << 10
    assert lab.levels() == [("memory", "warning")]


def test_cpu_flags_are_judged_by_the_release(lab):
    lab.host.cpu_flags -= {"avx2", "fma"}
    assert [f.message for f in lab.faults()] == [
        "4.21.0-okd-scos.11 needs x86-64-v3, but pve (Rehearsal CPU) lacks avx2, fma"
    ]
    lab.plan = plan_of("cluster.version: 4.19.0-okd-scos.6")
    assert lab.faults() == []


def test_a_host_needs_virtualisation_and_enough_threads(make_lab):
    lab = make_lab("controlPlane.cores: 8")
    lab.host.cpus = 4
    lab.host.cpu_flags.remove("vmx")
    assert [f.message for f in lab.faults()] == [
        "pve has no hardware virtualisation",
        "pve has 4 threads, and starts no VM with 8 cores",
    ]


def test_a_wrong_clock_shows_both_times():
    (finding,) = host_rules.clock("pve", 0, 5 * 3600)
    assert finding.message == (
        "pve is 5 h 0 min behind this machine: "
        "1970-01-01 00:00:00 UTC there, 1970-01-01 05:00:00 UTC here"
    )


def test_an_installed_cluster_is_blocked_only_from_growing(lab):
    lab.host.clock_offset = -5 * 3600
    lab.create_own_vms()
    assert lab.levels() == [("clock", "error")]
    assert lab.levels(before_install=False) == [("clock", "warning")]
    lab.plan = plan_of("workers.a.count: 1")
    assert lab.levels(before_install=False) == [("clock", "error")]


def test_a_waived_check_is_not_made(make_lab):
    lab = make_lab("preflight.skip: clock")
    lab.host.clock_offset = 3600
    assert lab.findings()[-1] == Finding("clock", "ok", "waived by preflight.skip")
    assert "GET /nodes/pve/time" not in lab.server.requests


def test_the_text_names_the_waiver():
    findings = [Finding("cpu", "ok", "fine"), *[Finding("clock", "error", "late", "set it")] * 2]
    assert as_text(findings).splitlines() == [
        "ok       cpu: fine",
        *["error    clock: late", "           set it"] * 2,
        "To go on regardless, add to preflight.skip: [clock]",
    ]
