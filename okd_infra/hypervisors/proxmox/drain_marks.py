"""Reads and writes the line in a VM's description that names the hosts it was drained from.

The description moves with the VM, ends with it, and can be read while the cluster is down.
"""

import re
from collections.abc import Sequence

_LINE = re.compile(r"\s*^Drained\. .* okd-infra-drained:(?P<hosts>\S+)[ \t\r]*$", re.MULTILINE)


def hosts_in(description: str) -> tuple[str, ...]:
    found = _LINE.search(description)
    return tuple(found["hosts"].split(",")) if found else ()


def with_hosts(description: str, hosts: Sequence[str]) -> str:
    """Returns the description with a line for these hosts, or with none. Other lines stay."""
    rest = _LINE.sub("", description).strip()
    if not hosts:
        return rest
    advice = f"Drained. To undo that, run okd-infra resume-host {hosts[-1]}."
    return f"{rest}\n\n{advice} Keep this line: okd-infra-drained:{','.join(hosts)}"
