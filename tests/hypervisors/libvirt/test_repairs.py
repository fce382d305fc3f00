"""What repair does with a real libvirtd's domains after an update was killed."""

import json

from okd_infra.engine.state_file import StateFile, secret
from okd_infra.live.steps import run as run_step
from tests.hypervisors.libvirt import bench

SMALL = "helper: {existing: true, ip: 192.168.7.9}, controlPlane.memory: 2GiB"
NODE, NAME = {"urn": "the node"}, "okd-control-plane-1"


def killed_while_making(request, *resources):
    inputs = {"create": "make-vm", "stdin": secret(json.dumps(request))}
    pending = {
        "type": "creating",
        "resource": {"urn": "vm", "parent": "the node", "inputs": inputs},
    }
    whole = {"resources": list(resources), "pending_operations": [pending]}
    return StateFile("lab", {"deployment": whole})


def test_its_own_domain_is_taken_in_or_deleted_and_only_once_that_is_agreed(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    with bench.host(tmp_path) as host:
        access = bench.access(host, SMALL)
        hypervisor = access.hypervisor
        request = bench.requests(access)["cluster-node-control-plane-1-vm"]
        run_step("make-vm", request)
        vm = hypervisor.vms()["control-plane-1"]
        vm.shut_down(timeout=0)

        assert (
            list(hypervisor.repair_state(killed_while_making(request | {"owner": "other"}))) == []
        )

        [taking] = hypervisor.repair_state(state := killed_while_making(request, NODE))
        assert state.find("vm")
        assert not (vm.is_running() or taking.deletes_vm)
        taking.act()
        assert vm.is_running()

        [deleting] = hypervisor.repair_state(killed_while_making(request))
        assert deleting.deletes_vm
        assert NAME in host.leftovers()
        deleting.act()
        assert host.leftovers() == []
