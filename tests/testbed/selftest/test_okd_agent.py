"""The OKD stand-ins through agent-based installs."""

import pytest

from tests.testbed.okd import bench as site
from tests.testbed.okd.cluster.api import condition

pytestmark = [pytest.mark.lab, pytest.mark.soak]

API_VIP, INGRESS_VIP = f"{site.SUBNET}.100", f"{site.SUBNET}.101"


def write_agent_config(bench, names, *, static):
    def host(name):
        interfaces = [{"name": "eth0", "macAddress": site.mac(name)}]
        entry = {"hostname": name, "role": name.partition("-")[0], "interfaces": interfaces}
        ipv4 = {"enabled": True, "address": [{"ip": site.address(name), "prefix-length": 24}]}
        route = {"destination": "0.0.0.0/0", "next-hop-address": site.GATEWAY}
        network = {
            "interfaces": [{"name": "eth0", "type": "ethernet", "state": "up", "ipv4": ipv4}],
            "routes": {"config": [route | {"next-hop-interface": "eth0"}]},
            "dns-resolver": {"config": {"server": [site.HELPER]}},
        }
        return entry | ({"networkConfig": network} if static else {})

    config = {"apiVersion": "v1beta1", "kind": "AgentConfig", "hosts": list(map(host, names))}
    bench.write_input("agent-config.yaml", config | {"rendezvousIP": site.address(names[0])})


def wait_for_install(bench, names):
    def is_done():
        joined = all(bench.okd.nodes[name].has_serving_certificate for name in names)
        return joined and bench.okd.cluster.is_installed

    bench.wait(is_done, "the install")
    nodes = bench.okd.api.list("Node")
    assert [node["metadata"]["name"] for node in nodes if condition(node, "Ready")] == names


def test_a_cluster_with_vips_installs_from_the_network(tmp_path):
    names = ["master-1", "master-2", "master-3", "worker-1"]
    with site.Bench(tmp_path) as bench:
        vips = {"apiVIPs": [API_VIP], "ingressVIPs": [INGRESS_VIP]}
        bench.write_install_config(masters=3, workers=1, platform={"baremetal": vips})
        write_agent_config(bench, names, static=False)
        bench.installer("agent", "create", "pxe-files")
        files = {"kernel": "vmlinuz", "initramfs": "initrd.img", "rootfs": "rootfs.img"}
        for name, suffix in files.items():
            path = bench.install_directory / f"boot-artifacts/agent.x86_64-{suffix}"
            bench.files[name] = path.read_bytes()
        for name in names:
            bench.offer(name, "ignition.firstboot ignition.platform.id=metal")
            bench.power_on(name)
        wait_for_install(bench, names)

        def ask(host, port, vip, path):
            target = ["--resolve", f"{host}:{port}:{vip}", f"https://{host}:{port}{path}"]
            return bench.run("curl", "-sSfk", "--retry", 5, "--retry-all-errors", *target)

        assert ask(f"oauth-openshift.apps.{site.ZONE}", 443, INGRESS_VIP, "/healthz") == b"ok"
        holder = next(g for g, role in bench.okd.cluster.members.items() if role == "master")
        assert API_VIP in holder.namespace.ip("address")
        bench.machines[holder.hostname].cut_power()
        assert ask(f"api.{site.ZONE}", 6443, API_VIP, "/readyz") == b"ok"

        late = bench.okd.cluster.control_plane.file_csr("stranger")
        bench.wait(lambda: not bench.okd.cluster.is_assisted, "the assisted controller to end")
        assert not bench.okd.cluster.control_plane.is_approved(late)
        assert bench.okd.errors == []


def test_a_single_node_installs_from_an_iso_once_it_is_large_enough(tmp_path):
    with site.Bench(tmp_path, router_dhcp=True) as bench:
        bench.write_install_config(masters=1, workers=0)
        write_agent_config(bench, ["master-1"], static=True)
        bench.installer("agent", "create", "image")
        cdroms = {"ide2": bench.install_directory / "agent.x86_64.iso"}

        bench.power_on("master-1", cdroms=cdroms, memory_mib=16000)
        (error,) = bench.wait(lambda: bench.okd.errors, "a failed validation")
        assert "16384 MiB" in error
        bench.machines["master-1"].cut_power()

        bench.power_on("master-1", cdroms=cdroms, firmware="ovmf")
        wait_for_install(bench, ["master-1"])
        bench.installer("agent", "wait-for", "install-complete")
        assert bench.okd.nodes["master-1"].boots == ["cdrom", "cdrom", "disk"]
        assert bench.okd.errors == [error]
