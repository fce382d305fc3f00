"""Digests of the secrets and of the add-ons' files, which the record keeps to detect edits.

Each is an HMAC with the stack's own seed, so equal secrets in two stacks have different digests.
"""

import hmac
import json
from typing import TypedDict

from okd_infra.config.addon_files import Folder
from okd_infra.config.manifest_objects import Identity
from okd_infra.config.models import Secrets
from okd_infra.plan import Plan

_CLUSTER_SCOPED_KINDS = (
    *("Namespace", "CustomResourceDefinition", "PersistentVolume", "StorageClass"),
    *("PriorityClass", "IngressClass", "MachineConfig", "SecurityContextConstraints"),
    *("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"),
)


class AddonDigests(TypedDict):
    objects: dict[str, str]  # by GROUP/KIND/NAMESPACE/NAME, as the manifests have them
    built_from: str | None  # all files of a kustomization or a chart
    values_file: str | None


def of_secrets(secrets: Secrets, seed: str) -> dict[str, str]:
    """Each secret's digest, by its key in the stack file, such as adminPasswords.ada."""
    values: dict[str, str] = {}
    for key, value in secrets.model_dump(by_alias=True, exclude_defaults=True).items():
        if isinstance(value, dict):
            values |= {f"{key}.{name}": item for name, item in value.items()}
        else:
            values[key] = value
    values.pop("sshPrivateKey", None)  # every record has a digest of its public half
    return {key: keyed(seed, key, value) for key, value in values.items()}


def of_addons(plan: Plan, seed: str) -> dict[str, AddonDigests]:
    found = {}
    for name, addon in plan.settings.addons.items():
        folder, values = plan.addon_folders.get(name, Folder()), plan.addon_values.get(name)
        is_built = folder.kustomization is not None or folder.chart is not None
        found[name] = AddonDigests(
            objects={
                object_key(each.identity, addon.namespace or name): keyed(seed, each.body)
                for each in folder.objects
            },
            built_from=keyed(seed, folder.files) if is_built else None,
            values_file=keyed(seed, values) if isinstance(values, str) else None,
        )
    return found


def identity_of(key: str) -> Identity:
    group, kind, namespace, name = key.split("/", 3)
    return Identity(group, kind, name, namespace)


def object_key(identity: Identity, default_namespace: str) -> str:
    """An object's key in the record. Cluster-scoped kinds are guessed from a list of usual ones."""
    group, kind, name, namespace = identity
    is_cluster_scoped = kind in _CLUSTER_SCOPED_KINDS or (
        kind.startswith("Cluster") and kind != "Cluster"
    )
    return "/".join(
        (group, kind, "" if is_cluster_scoped else namespace or default_namespace, name)
    )


def keyed(seed: str, *parts: object) -> str:
    text = json.dumps(parts, sort_keys=True, default=repr)
    return hmac.digest(bytes.fromhex(seed), text.encode(), "sha256").hex()[:16]
