"""Writes the administrator's kubeconfig to a file on the workstation."""

import re
from pathlib import Path

import yaml

from okd_infra.errors import UserError
from okd_infra.operations.deployment import Deployment
from okd_infra.operations.private_files import private_file
from okd_infra.render.kubeconfig import portable


def write_kubeconfig(deployment: Deployment, out: Path) -> None:
    """Writes the file. An existing one is replaced only if this command wrote it for this lab."""
    installers = deployment.identity()["kubeconfig"]  # which is what 0.1.0 wrote
    text = portable(installers, deployment.access.plan)
    try:
        old = out.read_text(errors="replace") if out.is_file() else ""
        is_ours = not old or _outline(old) in (_outline(text), _outline(installers))
    except (OSError, yaml.YAMLError):
        is_ours = False
    if not is_ours:
        raise UserError(
            f"{out} holds something else, or was changed since it was written\n"
            "  move it away, or choose another --out"
        )
    with private_file(out) as file:
        file.write(text.encode())


def _outline(kubeconfig: str) -> object:
    """Parses a kubeconfig without its certificates and address, which can change in one lab."""
    changing = r"""(-data"?: *)"?[A-Za-z0-9+/=]+"?|(\bserver"?: *)"?https://[0-9.]+:6443"?"""
    return yaml.safe_load(re.sub(changing, r"\1\2x", kubeconfig))
