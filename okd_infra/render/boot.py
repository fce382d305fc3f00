"""The kernel arguments and iPXE scripts with which a blank node installs itself."""

from okd_infra.onhelper import paths
from okd_infra.plan import Machine, Plan
from okd_infra.plan.machine import Nic
from okd_infra.render.files import File, template

_IGNITION = {"bootstrap": "bootstrap", "control-plane": "master", "worker": "worker"}


def install_disk(plan: Plan, node: Machine) -> str:
    hardware = plan.hardware
    return node.install_disk or (hardware.first_of_disks if node.disks[1:] else hardware.sole_disk)


def kernel_arguments(plan: Plan, node: Machine) -> str:
    nic = _mac_as_nic_name(node.mac) if node.nics or node.is_existing else ""
    # The address is static, so that a router that also answers DHCP cannot change it.
    address = (node.ip, "", plan.gateway, plan.cidr.netmask, node.name, nic, "none")
    return " ".join(
        [
            f"coreos.inst.install_dev={install_disk(plan, node)}",
            f"coreos.inst.ignition_url={plan.boot_url}/ignition/{_IGNITION[node.role]}.ign",
            f"ip={':'.join(map(str, address))}:{plan.settings.network.mtu}",
            *map(_extra_nic, node.nics),
            *(f"nameserver={resolver}" for resolver in plan.resolvers),
        ]
    )


def _extra_nic(nic: Nic) -> str:
    """The argument for an extra NIC. Without it, DHCP might add a second default route."""
    if not nic.address:
        return f"ip={_mac_as_nic_name(nic.mac)}:off"
    return (
        f"ip={nic.address.ip}:::{nic.address.netmask}::{_mac_as_nic_name(nic.mac)}:none:{nic.mtu}"
    )


def _mac_as_nic_name(mac: str) -> str:
    """A MAC in the form that NetworkManager accepts instead of a NIC's name."""
    return mac.lower().replace(":", "-")


def files(plan: Plan) -> tuple[File, ...]:
    if plan.settings.cluster.boot != "pxe":
        return ()
    # The agent installer brings its own script, which a node that joins later cannot use.
    return (
        File(f"{paths.WEB}/boot.ipxe", template("boot.ipxe", plan=plan)),
        *(
            File(
                f"{paths.WEB}/nodes/{node.name}.ipxe",
                template("node.ipxe", plan=plan, arguments=kernel_arguments(plan, node)),
            )
            for node in plan.nodes
        ),
    )
