"""Says where in `network.range` each derived address is.

    helper, second helper, control plane, bootstrap, the pool compute ... other pools ... VIPs

A place depends on the range, on settings that are frozen, and on the machine's own pool and number.
It never depends on which other workers exist, so the stack file alone gives every address.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network

from okd_infra.config.address_range import ends_of
from okd_infra.config.models import Settings

FIRST_POOL = "compute"  # as init names it
CONTROL_PLANE = 2  # after both helpers, since the second can be added later
_POOL_SPACING = 4


@dataclass(frozen=True)
class RangeLayout:
    """Numbers the range's usable addresses from 0. Such a number is a slot."""

    first: int
    last: int
    gateway: int
    bootstrap: int  # its slot
    workers: int  # their first slot

    @classmethod
    def of(cls, settings: Settings, gateway: IPv4Address) -> "RangeLayout | None":
        if not settings.network.range:
            return None
        first, last = map(int, ends_of(settings.network.range))
        hosts, pool = host_numbers(settings.network.cidr), settings.control_plane
        bootstrap = CONTROL_PLANE + (len(pool.nodes or ()) or pool.count or 3)
        # A retired bootstrap node keeps its slot, which a reinstall needs.
        workers = bootstrap + (1 if settings.cluster.installer == "upi" else 0)
        first, last = max(first, hosts.start), min(last, hosts.stop - 1)
        return cls(first, last, int(gateway), bootstrap, workers)

    @property
    def size(self) -> int:
        numbers = range(self.first, self.last + 1)
        return len(numbers) - (1 if self.gateway in numbers else 0)

    def __contains__(self, address: IPv4Address) -> bool:
        return self.first <= int(address) <= self.last

    def address(self, slot: int) -> IPv4Address:
        """The address in a slot. If that is past the range's end, a rule refuses the plan."""
        number = self.first + slot
        return IPv4Address((number + (1 if self.first <= self.gateway <= number else 0)) % 2**32)

    def from_end(self, steps: int) -> IPv4Address:
        return self.address(self.size - 1 - steps)

    def worker(self, pool: str, digest: int, number: int) -> IPv4Address:
        """A worker's address. The first pool has the lower half of the room to grow into."""
        room = max(self.size - self.workers, 1)
        half = room // 2
        places = max((room - half) // _POOL_SPACING, 1)
        start = 0 if pool == FIRST_POOL else half + digest % places * _POOL_SPACING
        return self.address(self.workers + (start + number - 1) % room)


def host_numbers(cidr: IPv4Network) -> range:
    """The addresses that a machine on this network can have, as numbers."""
    return range(int(cidr.network_address) + 1, int(cidr.broadcast_address))


def longest_gap(within: range, taken: Iterable[IPv4Address]) -> range:
    """The longest row of addresses, as numbers, that has none of `taken`."""
    inside = sorted(number for number in map(int, taken) if number in within)
    starts = [within.start, *(number + 1 for number in inside)]
    return max(map(range, starts, [*inside, within.stop]), key=len)


def as_setting(numbers: range) -> str:
    return f"{IPv4Address(numbers[0])}-{IPv4Address(numbers[-1])}"
