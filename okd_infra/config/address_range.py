"""The value type of `network.range`: a first and a last address."""

import re
from ipaddress import IPv4Address
from typing import Annotated

from okd_infra.config import values
from okd_infra.errors import Invalid, quoted

_FIX = "write the first and the last address, such as 192.168.40.10-192.168.40.39"


def address_range(value: str) -> str:
    """Returns `FIRST-LAST`, from that, from `192.168.40.10-39`, or from a network."""
    if "/" in value:
        network = values.network(value)
        return f"{network[0]}-{network[-1]}"
    if not (ends := re.fullmatch(r"([0-9.]+) *[-\u2013] *\.?([0-9.]+)", value)):
        raise Invalid(f"{quoted(value)} is not a range of addresses", _FIX)
    first = values.address(ends[1])
    last = values.address(ends[2] if "." in ends[2] else f"{ends[1].rpartition('.')[0]}.{ends[2]}")
    if last < first:
        raise Invalid(f"{value} ends before it starts", f"write {last}-{first}")
    return f"{first}-{last}"


def ends_of(parsed: str) -> tuple[IPv4Address, IPv4Address]:
    first, last = map(IPv4Address, parsed.split("-"))
    return first, last


AddressRange = Annotated[str, values.parsed_by(address_range)]
