"""Manages the lab's NAT network, which is created with the first domain and deleted with the last.

On its gateway, libvirt's dnsmasq passes queries to the host's own resolver. It serves no DHCP.
"""

import uuid
import xml.etree.ElementTree as ET
from ipaddress import IPv4Interface, IPv4Network

from okd_infra.errors import UserError
from okd_infra.hypervisors.libvirt.virsh import Refused, Virsh
from okd_infra.hypervisors.libvirt.xml import Network

_DNSMASQ = "{http://libvirt.org/schemas/network/dnsmasq/1.0}"
_HOST_SERVES_DNS = "{urn:okd-infra}host-serves-dns"
_PORT_IS_TAKEN = "failed to create listening socket"
# By a part of libvirt's error message. The first match is used.
_FIXES = {
    "already in use by interface": "choose a network.cidr that the host does not use yet",
    _PORT_IS_TAKEN: (
        "another DNS server has port 53 on every address of the host; set dns.forwarders to the "
        "servers that the helper should ask, which may be network.gateway if that one answers there"
    ),
    "dnsmasq": "check that the host has dnsmasq (on Debian, the package dnsmasq-base)",
}
_DEFAULT_FIX = "libvirt's log on the host says more: journalctl -u libvirtd -u virtnetworkd"


def own_names(tag: str) -> tuple[str, str]:
    """The names of a lab's NAT network, and of the one that `ensure_dns` may add to it."""
    return tag, f"{tag}-dns"


def ranges(virsh: Virsh) -> dict[str, list[IPv4Network]]:
    return {
        name: [
            IPv4Interface(f"{address}/{ip.get('prefix') or ip.get('netmask') or 24}").network
            for ip in virsh.read("net-dumpxml", "--network", name).iterfind("ip")
            if ":" not in (address := ip.attrib["address"])
        ]
        for name in virsh.names("net-list", "--all")
    }


def bring_up(virsh: Virsh, wanted: Network) -> None:
    network = _network_xml(wanted["name"], "nat", wanted["bridge"])
    ET.SubElement(network, "mtu", size=str(wanted["mtu"]))
    ET.SubElement(network, "ip", address=wanted["gateway"], prefix=str(wanted["prefix"]))
    try:
        _start(virsh, wanted["name"], network)
    except UserError as error:
        if _PORT_IS_TAKEN not in str(error):
            raise
        # The host's own DNS server listens on every address, and so on the gateway too.
        ET.SubElement(network, "dns", enable="no")
        ET.SubElement(ET.SubElement(network, "metadata"), _HOST_SERVES_DNS)
        _start(virsh, wanted["name"], network)


def ensure_dns(virsh: Virsh, wanted: Network) -> None:
    """Makes the gateway answer DNS on a network that was made with DNS off, as by 0.2.0.

    Turning it on takes a restart of the network, which would unplug every VM. So a second network,
    with no VM on it, runs the dnsmasq.
    """
    name, second_name = own_names(wanted["name"])
    if name not in virsh.names("net-list", "--all"):
        return
    present = virsh.read("net-dumpxml", "--network", name)
    is_off = present.find("dns[@enable='no']") is not None
    if not is_off or present.find(f"metadata/{_HOST_SERVES_DNS}") is not None:
        return
    # Mode open adds no firewall rule. An isolated network's dnsmasq would forward nothing.
    second = _network_xml(second_name, "open", f"{wanted['bridge']}-dns")
    ET.SubElement(second, "ip", address=wanted["gateway"], prefix="32")
    options = ET.SubElement(second, f"{_DNSMASQ}options")
    ET.SubElement(options, f"{_DNSMASQ}option", value=f"interface={wanted['bridge']}")
    _start(virsh, second_name, second)


def delete(virsh: Virsh, tag: str) -> None:
    for name in reversed(own_names(tag)):
        for command, listing in (("net-destroy", ()), ("net-undefine", ("--all",))):
            try:
                virsh.run(command, name)
            except Refused:
                if name in virsh.names("net-list", *listing):
                    raise


def _network_xml(name: str, mode: str, bridge: str) -> ET.Element:
    network = ET.Element("network")
    ET.SubElement(network, "name").text = name
    ET.SubElement(network, "uuid").text = str(uuid.uuid5(uuid.NAMESPACE_DNS, name))
    ET.SubElement(network, "forward", mode=mode)
    ET.SubElement(network, "bridge", name=bridge, stp="off", delay="0")
    return network


def _start(virsh: Virsh, name: str, network: ET.Element) -> None:
    """Starts a network, now and with the host. A new one that cannot start is not left behind."""
    if name in virsh.names("net-list", "--autostart"):
        return
    if is_new := name not in virsh.names("net-list", "--persistent", "--all"):
        virsh.run("net-define", xml=network)
    virsh.run("net-autostart", name)
    try:
        virsh.run("net-start", name)
    except Refused as refusal:
        if name in virsh.names("net-list"):  # another step has just started it
            return
        if is_new:
            virsh.run("net-undefine", name)
        fix = next((fix for part, fix in _FIXES.items() if part in str(refusal)), _DEFAULT_FIX)
        raise UserError(f"{refusal}\n  {fix}") from None
