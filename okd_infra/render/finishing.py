"""Builds the request for the steps under the setting `finish`."""

import base64
import hmac
from typing import Any

import bcrypt

from okd_infra.config.models import Secrets
from okd_infra.onhelper import protocol
from okd_infra.plan import Plan
from okd_infra.plan.capabilities import enabled
from okd_infra.render.facts import backup, control_plane_lab, lab
from okd_infra.render.installer import capabilities


def request(plan: Plan, secrets: Secrets, seed: bytes) -> protocol.Finish:
    """Builds the request. The password salts derive from `seed`, the stack's secret seed."""
    wanted, passwords = plan.settings.finish, secrets.admin_passwords
    server, is_default = str(plan.helpers[0].ip), not plan.default_storage_class
    nfs = protocol.Nfs(server=server, volumes=wanted.nfs_volumes, is_default=is_default)
    admins = {name: passwords[name] for name in sorted(wanted.admins)}
    steps = protocol.FinishSteps(
        nfs=nfs if wanted.nfs else None,
        registry=wanted.registry,
        catalogs=_catalogs(plan),
        admins={name: _hashed(name, password, seed) for name, password in admins.items()},
        passwords=admins,
        removes_kubeadmin=wanted.remove_kubeadmin,
        backup=backup(plan),
    )
    return protocol.Finish(lab=lab(plan), steps=steps, capabilities=capabilities(plan))


def registry_wait(plan: Plan) -> protocol.LabRequest:
    return protocol.LabRequest(lab=control_plane_lab(plan))


def _catalogs(plan: Plan) -> dict[str, Any] | None:
    cluster, is_wanted = plan.settings.cluster, plan.settings.finish.default_catalogs
    # One catalog that cannot be pulled stops OLM from installing any operator.
    if is_wanted is None and not (cluster.offline and "marketplace" in enabled(cluster)):
        return None
    if is_wanted and cluster.distribution == "okd":
        # The other sources need a Red Hat subscription.
        community = {"name": "community-operators", "disabled": False}
        return {"disableAllDefaultSources": True, "sources": [community]}
    return {"disableAllDefaultSources": not is_wanted, "sources": None}


def _hashed(name: str, password: str, seed: bytes) -> str:
    # A random salt would show as a change in every run.
    digest = hmac.digest(seed, name.encode(), "sha256")
    salt = base64.b64encode(digest, b"./")[:21] + b"e"
    # The OAuth server does not read bcrypt's usual `$2b$`, though the algorithm is the same.
    return bcrypt.hashpw(password.encode(), b"$2y$10$" + salt).decode()
