import pytest

from okd_infra.findings import PREFLIGHT_CHECKS, Finding, as_text, blocker
from okd_infra.hypervisors.proxmox import host_rules
from okd_infra.hypervisors.proxmox.client import Bridge
from okd_infra.hypervisors.proxmox.privileges import needs
from okd_infra.plan import History, Plan
from okd_infra.preflight import checks
from okd_infra.remote.access import Access
from tests.hypervisors.proxmox.datacenter import VERSIONS
from tests.stacks import ON_PROXMOX, plan_of
from tests.testbed import proxmox as stand_in

ISO = "cluster.installer: agent, cluster.boot: iso"


@pytest.fixture
def lab(make_lab):
    return make_lab()


@pytest.mark.parametrize("example", ON_PROXMOX, ids=lambda path: path.stem)
def test_a_suitable_host_passes_and_is_only_read(make_lab, example):
    lab = make_lab(example=example)
    lab.server.pci_mappings["rtx3060"] = ["pve3"]
    lab.server.token.grant("Mapping.Use")
    lab.server.version = VERSIONS[ON_PROXMOX.index(example) % 2]
    checks = [*PREFLIGHT_CHECKS[:8], "addresses", *["devices"] * any(m.pci for m in lab.plan.vms)]
    checks += ["ha"] if len(lab.server.hosts) >= 3 else []
    assert [(f.check, f.level) for f in lab.findings()] == [(check, "ok") for check in checks]
    assert {request.split()[0] for request in lab.server.requests} == {"GET"}


def test_a_missing_privilege_is_one_error(lab):
    lab.server.token.revoke("Sys.Audit")
    (error,) = [finding for finding in lab.findings() if finding.level == "error"]
    assert error.message == "okd-infra@pve!pulumi lacks Sys.Audit on /nodes/pve"


@pytest.mark.parametrize(
    ("changes", "added"),
    [
        ("proxmox.startOrder: true", {"Sys.Modify"}),
        ("proxmox.pool: lab", {"Pool.Audit"}),
        ("finish.snapshot: true", {"VM.Snapshot"}),
        (ISO, {"Datastore.Allocate", "Datastore.AllocateTemplate"}),
    ],
)
def test_privileges_follow_the_settings(changes, added):
    def wanted(more):
        plan = plan_of(f"helper: {{existing: true, ip: 192.168.7.5}}, {more}")
        return {privilege for need in needs(plan) for privilege in need.privileges}

    assert wanted(changes) - wanted("") == added


def test_an_old_proxmox_is_refused(lab):
    lab.server.version = "8.3.5"
    assert lab.faults() == [
        blocker("version", "pve runs Proxmox VE 8.3.5", "upgrade it to 8.4 or later")
    ]


def test_an_absent_host_is_one_error_and_nothing_passes_unseen(lab):
    lab.plan = plan_of("proxmox.hosts: [pve9]")
    first, *others = lab.faults()
    assert (first.message, first.fix) == (
        "Proxmox has no host named pve9",
        "set proxmox.hosts to some of: pve",
    )
    assert {(f.level, f.message) for f in others} == {("warning", "not checked on pve9")}


@pytest.mark.parametrize("content", [{"backup", "images", "rootdir", "snippets"}, {"none"}])
def test_the_pvesm_line_keeps_other_content(make_lab, content):
    lab = make_lab(f"{ISO}, proxmox.hosts: [pve1, pve2]")
    lab.server.storages["local"].content = content
    (fault,) = lab.faults()
    lab.follow(fault)
    assert lab.faults() == []
    assert lab.server.storages["local"].content == content - {"none"} | {"import", "iso"}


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
    assert "preflight.skip" not in as_text(lab.faults()), "Proxmox would refuse all the same"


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
    assert Finding("clock", "ok", "waived by preflight.skip") in lab.findings()
    assert "GET /nodes/pve/time" not in lab.server.requests


def test_the_text_names_the_waiver():
    findings = [Finding("cpu", "ok", "fine"), *[Finding("clock", "error", "late", "set it")] * 2]
    assert as_text(findings).splitlines() == [
        "ok       cpu: fine",
        *["error    clock: late", "           set it"] * 2,
        "To go on regardless, add to preflight.skip: [clock]",
    ]


def test_an_untrusted_certificate_is_offered_no_waiver(lab, monkeypatch):
    def doctor(**proxmox):
        plan = plan_of({"proxmox": {"endpoint": "pve"}, "preflight.skip": ["route"]})
        at_server = plan.settings.proxmox.model_copy(
            update={"endpoint": lab.server.endpoint, **proxmox}
        )
        plan = Plan(plan.settings.model_copy(update={"proxmox": at_server}))
        return as_text(checks.every_check(Access(plan, lab.server.token.text, "no key")))

    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    said = doctor()
    assert "SSL_CERT_FILE" in said and "proxmox.insecure" in said and "preflight.skip" not in said
    assert "error" not in doctor(insecure=True)
    monkeypatch.setenv("SSL_CERT_FILE", str(lab.server.ca_file))
    assert "error" not in doctor()


def test_a_bridge_may_have_only_an_ipv6_address(lab):
    lab.host.bridges["vmbr1"] = stand_in.Bridge(address="fd00::2/64", gateway="fd00::1")
    assert lab.faults() == []
    assert lab.api.bridges("pve")["vmbr1"].address is None


@pytest.fixture
def on_vnet(make_lab):
    def make(vnet, changes="", *, sees_zone=True):
        lab = make_lab(f"proxmox.bridge: net1, {changes}")
        lab.host.bridges.clear()
        lab.server.vnets["net1"] = vnet
        lab.server.token.grant(*["SDN.Audit"] * sees_zone)
        return lab

    return make


def test_a_vnet_takes_a_vlan_only_if_it_is_vlan_aware(on_vnet):
    lab = on_vnet(stand_in.Vnet(zone_type="vlan"), "proxmox.vlan: 20")
    assert "vm vlans are not allowed" in lab.refusal()
    assert [f.level for f in lab.faults() if "proxmox.vlan" in f.message] == ["error"]
    lab.server.vnets["net1"].vlan_aware = True
    assert (lab.faults(), lab.refusal()) == ([], None)
    lab.server.vnets["net1"].vlan_aware, lab.plan = False, plan_of("proxmox.bridge: net1")
    assert (lab.faults(), lab.refusal()) == ([], None)


@pytest.mark.parametrize(
    ("vnet", "sees_zone", "mtu"),
    [
        (stand_in.Vnet(), True, 1450),
        (stand_in.Vnet(), False, 1450),
        (stand_in.Vnet(zone_type="evpn"), True, 1450),
        (stand_in.Vnet(zone_type="qinq", zone_mtu=1496), True, 1496),
    ],
)
def test_a_vnet_with_a_small_mtu(on_vnet, vnet, sees_zone, mtu):
    lab = on_vnet(vnet, sees_zone=sees_zone)
    assert "bigger than the bridge MTU" in lab.refusal()
    (fault,) = lab.faults()
    assert fault.level == "error" and fault.fix.startswith(f"set network.mtu to {mtu}, ")
    lab.plan = plan_of(f"proxmox.bridge: net1, network.mtu: {mtu}")
    assert (lab.faults(), lab.refusal()) == ([], None)


def test_a_vnet_with_a_full_mtu_passes_once_that_is_seen_or_proven(on_vnet):
    lab = on_vnet(stand_in.Vnet(zone_mtu=1500), sees_zone=False)
    (fault,) = lab.faults()
    lab.create_own_vms()
    assert lab.faults() == []
    for vm in list(lab.server.vms.values()):
        vm.destroy()
    lab.follow(fault)
    assert (lab.faults(), lab.refusal()) == ([], None)


def test_a_host_that_sends_no_statistics_is_checked_like_any_other(lab):
    lab.host.reports, lab.host.memory_mib = False, 96 << 10
    guest = lab.server.add_foreign_vm(500, "nas", memory=32 << 10)
    unknown, memory = lab.faults()
    assert (unknown.level, memory.level) == ("warning", "error")
    assert unknown.message.startswith("pve answers, but sends no statistics")
    guest.destroy()
    lab.follow(unknown)
    assert lab.faults() == []


def test_an_unknown_host_that_does_not_answer_is_not_called_offline(lab):
    lab.host.reports = False
    lab.server.fail("GET /nodes/pve/.*", times=100)
    assert lab.faults()[0].message == "pve is listed as unknown and does not answer"


@pytest.mark.parametrize(
    ("worker", "fix", "followed"),
    [
        ("{name: w3, host: c}", "workers.w.nodes[0].host to one", "{name: w3, host: b}"),
        ("{name: w2}", "proxmox.hosts to some", "{name: w2}"),
    ],
)
def test_growth_needs_only_the_hosts_that_gain_a_vm(make_lab, worker, fix, followed):
    lab = make_lab("proxmox.hosts: [a, b, c], bootstrap: false")
    lab.create_own_vms()
    history = History({machine.name: machine.host for machine in lab.plan.machines})
    lab.server.hosts["c"].online = False

    def grown(hosts, node):
        lab.plan = plan_of(
            f"proxmox.hosts: {hosts}, bootstrap: false, workers.w.nodes: [{node}]", history
        )
        return lab.faults(before_install=False)

    refused = grown("[a, b, c]", worker)
    assert (refused[0].level, refused[0].fix) == ("error", f"start it, or set {fix} of: a, b")
    assert "preflight.skip" not in as_text(refused)
    assert [(f.level, f.message) for f in grown("[a, b]", followed)] == [
        ("warning", "c is offline")
    ]
    assert lab.refusal() is None


def test_a_fault_of_a_host_that_gains_no_vm_only_warns(make_lab):
    lab = make_lab("proxmox.hosts: [a, b]")
    lab.create_own_vms()
    lab.server.hosts["a"].clock_offset = 3600
    lab.server.storages["local-lvm"].hosts = {"b"}
    lab.plan = plan_of("proxmox.hosts: [a, b], workers.w.nodes: [{name: w, host: b}]")
    assert lab.levels(before_install=False) == [("storage", "warning"), ("clock", "warning")]
