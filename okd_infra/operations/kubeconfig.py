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
    from_installer = deployment.credentials()["kubeconfig"]  # 0.1.0 wrote this text unchanged
    text = portable(from_installer, deployment.access.plan)
    try:
        old = out.read_text(errors="replace") if out.is_file() else ""
        ours = _stable_parts(text), _stable_parts(from_installer)
        is_ours = not old or _stable_parts(old) in ours
    except (OSError, yaml.YAMLError):
        is_ours = False
    if not is_ours:
        raise UserError(
            f"{out} holds something else, or was changed since it was written\n"
            "  move it away, or choose another --out"
        )
    with private_file(out) as file:
        file.write(text.encode())


def _stable_parts(kubeconfig: str) -> object:
    """Parses a kubeconfig without its certificates and address, which can change for one lab."""
    changing = r"""(-data"?: *)"?[A-Za-z0-9+/=]+"?|(\bserver"?: *)"?https://[0-9.]+:6443"?"""
    return yaml.safe_load(re.sub(changing, r"\1\2x", kubeconfig))
