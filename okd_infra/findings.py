"""The results of live checks, and how they are printed."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from textwrap import indent
from typing import Literal

Level = Literal["ok", "warning", "error"]
# The names that preflight.skip takes.
PREFLIGHT_CHECKS = (
    # Checks that query the hypervisor, or that run on the workstation.
    *("privileges", "version", "storage", "bridge", "ids", "memory", "cpu", "clock", "route"),
    *("devices", "ha", "storage-token", "release", "mirror", "drained", "host-loss"),
    # Checks that run on the helper.
    *("addresses", "dhcp", "upstream-dns", "records", "registry", "mtu", "disk-latency", "files"),
)


@dataclass(frozen=True)
class Finding:
    check: str
    level: Level
    message: str
    fix: str = ""
    is_waivable: bool = True  # False if the update would fail or do harm when the check is skipped

    @property
    def can_be_skipped(self) -> bool:
        return self.is_waivable and self.check in PREFLIGHT_CHECKS


def blocker(check: str, message: str, fix: str) -> Finding:
    """Returns an error that preflight.skip cannot turn off."""
    return Finding(check, "error", message, fix, is_waivable=False)


def listed(names: Iterable[str]) -> str:
    return ", ".join(sorted(names)) or "none"


def waived(check: str) -> Finding:
    return Finding(check, "ok", "waived by preflight.skip")


def as_warning(finding: Finding) -> Finding:
    """Turns an error into a warning, for a fault that must not block the update."""
    return replace(finding, level="warning") if finding.level == "error" else finding


def as_text(findings: Iterable[Finding]) -> str:
    """Formats the findings, and says how to skip the failed checks if all of them allow that."""
    lines = []
    failed: dict[str, bool] = {}  # for each failed check, whether it can be skipped
    for finding in findings:
        lines.append(f"{finding.level:<8} {finding.check}: {finding.message}")
        if finding.fix:
            lines.append(indent(finding.fix, " " * 11))
        if finding.level == "error":
            failed[finding.check] = failed.get(finding.check, True) and finding.can_be_skipped
    if failed and all(failed.values()):
        lines.append(f"To go on regardless, add to preflight.skip: [{', '.join(failed)}]")
    return "\n".join(lines)
