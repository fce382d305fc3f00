"""Checks from the workstation whether another DHCP server would compete for the nodes.

The helper's own probe is more reliable, but `doctor` also runs before there is a helper.
"""

import secrets
import socket
import struct
from ipaddress import IPv4Address

from okd_infra.findings import Finding
from okd_infra.plan import Plan

_SERVER_PORT, _WAIT_SECONDS = 67, 1
_COOKIE, _INFORM = bytes([99, 130, 83, 99]), bytes([53, 1, 8, 255])


def before_helper(plan: Plan) -> list[Finding]:
    """Checks whether the gateway serves DHCP. Only the agent installer needs our leases."""
    settings = plan.settings
    needs_our_leases = plan.is_agent and settings.network.addressing == "dhcp"
    if not needs_our_leases or plan.hardware.is_nat or "dhcp" in settings.preflight.skip:
        return []
    if _gateway_answers(plan):
        return [conflict(plan, str(plan.gateway))]
    message = (
        f"not checked yet: pulumi up stops if any other server answers DHCP on {plan.cidr}, "
        "as most routers do"
    )
    return [Finding("dhcp", "warning", message, f"if one does, {_fix(plan)}")]


def conflict(plan: Plan, servers: str) -> Finding:
    message = f"{servers} also answers DHCP, and these nodes depend on the helper's leases"
    return Finding("dhcp", "error", message, _fix(plan))


def _fix(plan: Plan) -> str:
    fix = "use network.addressing: static with cluster.boot: iso"
    allows_upi = len(plan.control_plane) > 1 and plan.entry_mode != "cluster"
    return f"{fix}, or cluster.installer: upi" if allows_upi else fix


def _gateway_answers(plan: Plan) -> bool:
    """Sends a DHCPINFORM, which takes no lease and needs no root.

    dnsmasq, which most home routers run, replies to the port that asked. Other servers may not.
    """
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as link:
        link.settimeout(_WAIT_SECONDS)
        try:
            link.connect((str(plan.gateway), _SERVER_PORT))
            own = IPv4Address(link.getsockname()[0])
            if own not in plan.cidr:  # the router would answer for this machine's network
                return False
            transaction = secrets.token_bytes(4)
            header = struct.pack("!4B4s4x4s220x", 1, 1, 6, 0, transaction, own.packed)
            link.send((header + _COOKIE + _INFORM).ljust(300, b"\0"))
            return link.recv(1500)[4:8] == transaction
        except OSError:
            return False
