import pytest

from okd_infra.hypervisors.proxmox.guest_agent import option_to_write

OURS = "enabled=1,freeze-fs-on-backup=0"


@pytest.mark.parametrize(
    ("found", "written"),
    [
        (None, OURS),
        (1, OURS),
        ("enabled=0,type=virtio", "enabled=1,type=virtio,freeze-fs-on-backup=0"),
        ("0,freeze-fs=1", "enabled=1,freeze-fs=1"),
        ("1,freeze-fs=1", None),
        (OURS, None),
    ],
)
def test_the_users_own_parts_of_the_option_stay(found, written):
    assert option_to_write({"agent": found} if found else {}) == written


@pytest.mark.parametrize("version", ["8.4.21", "9.2.11"])
def test_a_deployed_node_gets_the_agent_while_it_is_off(make_lab, version):
    lab = make_lab()
    lab.server.version = version
    lab.create_own_vms()
    hypervisor, guest = lab.access.hypervisor, lab.server.vm("okd-control-plane-1")
    guest.config["agent"] = "enabled=0"
    vms = hypervisor.vms()
    node = vms["control-plane-1"]
    node.start()
    assert lab.server.journal == []
    assert node.has_pending() and not vms["control-plane-2"].has_pending()
    # It is no reason for `status --check` to fail, or for `upgrade` to refuse.
    assert not hypervisor.has_pending(hypervisor.list_guests([guest.id])[guest.id])
    assert list(hypervisor.why_unsuitable(lab.plan)) == []

    node.shut_down(60)
    node.start()
    assert (guest.config["agent"], guest.pending, guest.running) == (OURS, {}, True)
    assert not node.has_pending()
