"""Writes a support archive: the lab's settings, state and logs, without the stack's secrets."""

import io
import json
import os
import tarfile
import time
from pathlib import Path

from okd_infra.errors import UserError
from okd_infra.onhelper.protocol import GATHER, LabRequest
from okd_infra.operations import redaction, status_report
from okd_infra.operations.deployment import Deployment
from okd_infra.operations.private_files import dated, private_file
from okd_infra.render import facts


def gather(deployment: Deployment, out: Path | None, doctors_report: str) -> None:
    git_pattern = None if out else "okd-infra-*.tar.gz"
    stem = f"okd-infra-{deployment.access.plan.settings.cluster.name}"
    out = out or Path(f"{dated(stem)}.tar.gz")
    if os.path.lexists(out):
        raise UserError(f"{out} exists\n  move it away, or choose another --out")
    encrypted = redaction.encrypted_values(deployment.read_config(), deployment.document.written)
    settings = deployment.access.plan.settings.model_dump(mode="json", by_alias=True)
    files = {
        "settings.json": json.dumps(redaction.masked_settings(settings, encrypted), indent=2),
        "doctor.txt": doctors_report,
        **_collect(deployment),
    }
    with private_file(out, git_pattern) as file, tarfile.open(fileobj=file, mode="w:gz") as archive:
        for name, text in sorted(files.items()):
            content = redaction.redacted(text, deployment.secrets, encrypted.values()).encode()
            entry = tarfile.TarInfo(f"okd-infra/{name}")
            entry.size, entry.mtime = len(content), time.time()
            archive.addfile(entry, io.BytesIO(content))
    print(f"Wrote {out}")


def _collect(deployment: Deployment) -> dict[str, str]:
    """Collects the status and the helpers' logs. A helper that fails contributes its error."""
    access, plan = deployment.access, deployment.access.plan
    files = {"status.txt": status_report.text(status_report.report(access))}
    for helper in plan.helpers:
        try:
            with deployment.require_helper().shell(helper) as shell:
                logs = shell.call(GATHER, LabRequest(lab=facts.lab(plan)))
        except UserError as error:
            logs = {"error.txt": str(error)}
        files |= {f"{helper.name}/{name}": text for name, text in logs.items()}
    return files
