"""The `gitops` preset: Argo CD from the distribution's operator, with one root Application."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from okd_infra.config.gitops import GitOpsSettings
from okd_infra.config.models import Secrets
from okd_infra.onhelper.protocol import GIT_TRUST, Addon, Argo, Operator
from okd_infra.plan import Plan
from okd_infra.render.addons import okderators, parts

_OPERATORS = {
    "okd": Operator(package="gitops-operator", catalog=okderators.NAME, channel=None),
    "openshift": Operator(package="openshift-gitops-operator", catalog=None, channel=None),
}
_ARGO = "openshift-gitops"  # the instance that the operator makes, and its namespace


def addons(plan: Plan, secrets: Secrets) -> Iterator[Addon]:
    if not (given := plan.settings.gitops):
        return
    controller = parts.account(f"{_ARGO}-argocd-application-controller", _ARGO)
    yield parts.addon("gitops", "gitops", f"{_ARGO}-operator") | {
        "after": [*parts.PREREQUISITES, okderators.NAME, *plan.settings.addons],
        "first": [parts.namespace(f"{_ARGO}-operator")],
        "operator": _OPERATORS[plan.settings.cluster.distribution],
        "objects": [
            parts.binding("okd-infra-gitops", "cluster-admin", controller),
            *_access(given.repo, secrets.gitops_credentials, plan.settings.cluster.trust_bundle),
            _root(given),
        ],
    }


def request(plan: Plan) -> Argo | None:
    """Argo CD's SSH host keys and administrators, who are the cluster's administrators."""
    settings = plan.settings
    if not settings.gitops:
        return None
    return Argo(
        known_hosts=list(settings.gitops.known_hosts),
        admins=sorted(settings.finish.admins),
        admin_group=settings.login.admin_group if settings.login else None,
    )


def _access(url: str, credentials: str | None, trust_bundle: str | None) -> Iterator[Any]:
    """The objects with which Argo CD logs in to the repository and trusts its server."""
    if credentials:
        user, _, token = credentials.partition(":")
        is_key = "PRIVATE KEY" in credentials
        login = {"sshPrivateKey": credentials} if is_key else {"username": user, "password": token}
        labels = {"argocd.argoproj.io/secret-type": "repository"}
        yield parts.secret(
            "okd-infra-root", _ARGO, {"type": "git", "url": url} | login, labels=labels
        )
    if trust_bundle and url.startswith("https:"):
        data = {urlsplit(url).hostname: trust_bundle}
        yield parts.kubernetes_object("v1", "ConfigMap", GIT_TRUST, _ARGO, data=data)


def _root(given: GitOpsSettings) -> Any:
    """The root Application. It has no finalizer, so removing `gitops` keeps what it deployed."""
    spec = {
        "project": "default",
        "source": {"repoURL": given.repo, "path": given.path, "targetRevision": given.revision},
        "destination": {"server": "https://kubernetes.default.svc", "namespace": _ARGO},
        "syncPolicy": {"automated": {"selfHeal": True}, "retry": {"limit": 10}},
    }
    return parts.kubernetes_object("argoproj.io/v1alpha1", "Application", "root", _ARGO, spec=spec)
