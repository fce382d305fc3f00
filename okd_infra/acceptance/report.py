"""The report of an acceptance run: one Markdown file, to attach to a bug report."""

import json
import os
import platform
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from importlib.metadata import distributions
from typing import Literal

from okd_infra.operations import redaction
from okd_infra.operations.deployment import Deployment

_PACKAGES = "okd-infra", "pulumi", "pulumi-proxmoxve", "pulumi-command"
_SECRET_VARIABLES = "PULUMI_CONFIG_PASSPHRASE", "PULUMI_ACCESS_TOKEN"
_FENCE = "`" * 5  # longer than any in the output


@dataclass
class Result:
    step: str
    detail: str
    outcome: Literal["not run", "skipped", "unfinished", "passed", "FAILED"]
    seconds: float | None = None
    output: Sequence[str] = field(default_factory=list)

    @property
    def time(self) -> str:
        return "" if self.seconds is None else str(timedelta(seconds=round(self.seconds)))


class Report:
    def __init__(
        self, deployment: Deployment, config: redaction.Config, versions: Mapping[str, str]
    ) -> None:
        """`config` has the stack's secrets, to mask them. `versions` is of Pulumi and Proxmox."""
        settings = deployment.access.plan.settings
        encrypted = redaction.encrypted_values(config, deployment.document.written)
        given = settings.model_dump(mode="json", by_alias=True, exclude_defaults=True)
        self._settings = json.dumps(redaction.masked_settings(given, encrypted), indent=2)
        self._secrets = deployment.secrets
        self._other_secrets = [
            *encrypted.values(),
            *(os.environ.get(name, "") for name in _SECRET_VARIABLES),
        ]
        self._facts = {
            "Started": f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
            "Release": settings.cluster.version,
            **versions,
            "Workstation": f"{platform.platform()}, Python {platform.python_version()}",
            "Python packages": ", ".join(map(_package_version, _PACKAGES)),
        }

    def text(self, results: Sequence[Result], advice: str, secrets: Iterable[str]) -> str:
        def masked(text: str) -> str:
            return redaction.redacted(text, self._secrets, [*self._other_secrets, *secrets])

        # A cell is masked first, because a secret is no longer found once it is escaped.
        rows = [(r.step, r.outcome, r.time, _cell(masked(r.detail))) for r in results]
        sections = [
            f"# okd-infra acceptance run: {verdict(results)}",
            _table(("Step", "Result", "Time", "Detail"), rows),
            *([_section("What to do next", advice)] if advice else []),
            "## Versions",
            _table(("What", "Value"), self._facts.items()),
            _section("Settings of the install", self._settings),
            *(_section(f"Output of {r.step}", "\n".join(r.output)) for r in results if r.output),
        ]
        return masked("\n\n".join(sections)) + "\n"


def verdict(results: Sequence[Result]) -> str:
    for result in results:
        if result.outcome not in ("passed", "skipped"):
            return f"{'FAILED' if result.outcome == 'FAILED' else 'unfinished'} at {result.step}"
    skipped = ", ".join(result.step for result in results if result.outcome == "skipped")
    total = timedelta(seconds=round(sum(result.seconds or 0 for result in results)))
    return f"passed in {total}" + (f", without {skipped}" if skipped else "")


def _package_version(name: str) -> str:
    return f"{name} {next((found.version for found in distributions(name=name)), '(absent)')}"


def _section(title: str, text: str) -> str:
    return f"## {title}\n\n{_FENCE}\n{text}\n{_FENCE}"


def _cell(text: str) -> str:
    return " ".join(text.split()).replace("|", r"\|")


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
