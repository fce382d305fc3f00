"""Orders manifests by Argo CD's phases and sync waves, with Helm hooks mapped as Argo CD does."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from itertools import groupby
from typing import Any

from .identity import CRD, NAMESPACE, annotations_of, group_kind

_ARGO, _HELM = "argocd.argoproj.io/", "helm.sh/"
_PHASES = {
    **dict.fromkeys(("PreSync", "pre-install", "pre-upgrade"), -1),
    **dict.fromkeys(("Sync", "crd-install"), 0),
    **dict.fromkeys(("PostSync", "post-install", "post-upgrade"), 1),
}
# The order within a wave. These kinds come first, because pods read them or are admitted by them.
_EARLY_KINDS = (
    *("Namespace", "CustomResourceDefinition", "NetworkPolicy", "ResourceQuota", "LimitRange"),
    *("PriorityClass", "SecurityContextConstraints", "ServiceAccount", "Secret", "ConfigMap"),
    *("StorageClass", "PersistentVolume", "PersistentVolumeClaim", "ClusterRole"),
    *("ClusterRoleBinding", "Role", "RoleBinding", "Service", "OperatorGroup"),
)


def in_waves(manifests: Iterable[Any]) -> list[list[Any]]:
    """Groups manifests into waves. Leaves out hooks for other events, such as tests or deletion."""

    def rank(manifest: Any) -> int:
        kind = manifest["kind"]
        return _EARLY_KINDS.index(kind) if kind in _EARLY_KINDS else len(_EARLY_KINDS)

    applied = [each for each in manifests if _phase(each) is not None]
    needed_first = [each for each in applied if group_kind(each) in (NAMESPACE, CRD)]
    others = sorted((e for e in applied if group_kind(e) not in (NAMESPACE, CRD)), key=_wave)
    waves = [list(wave) for _, wave in groupby(others, _wave)] or [[]]
    return [sorted(wave, key=rank) for wave in (needed_first + waves[0], *waves[1:])]


def is_hook(manifest: Any) -> bool:
    return bool(_events(manifest))


def is_deleted_after_success(manifest: Any) -> bool:
    policies = {*_words(manifest, f"{_ARGO}hook-delete-policy")}
    policies.update(_words(manifest, f"{_HELM}hook-delete-policy"))
    return is_hook(manifest) and not policies.isdisjoint(("HookSucceeded", "hook-succeeded"))


def _wave(manifest: Any) -> tuple[int, int]:
    number = 0
    for word in (*_words(manifest, f"{_HELM}hook-weight"), *_words(manifest, f"{_ARGO}sync-wave")):
        with suppress(ValueError):
            number = int(word)
    return _phase(manifest) or 0, number


def _phase(manifest: Any) -> int | None:
    if not (events := _events(manifest)):
        return 0
    return min((_PHASES[event] for event in events if event in _PHASES), default=None)


def _events(manifest: Any) -> list[str]:
    return _words(manifest, f"{_ARGO}hook") or _words(manifest, f"{_HELM}hook")


def _words(manifest: Any, annotation: str) -> list[str]:
    return str(annotations_of(manifest).get(annotation, "")).replace(",", " ").split()
