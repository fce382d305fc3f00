"""The objects by which the run writes to a PVC and reads it back."""

from collections.abc import Sequence
from typing import Any

from okd_infra.acceptance.scenario import NAME

_FOLDER = "/mnt"
_FILE = f"{_FOLDER}/acceptance"


def writing(text: str) -> list[str]:
    return ["sh", "-c", 'echo "$1" > "$2" && sync "$2"', "sh", text, _FILE]


def reading(text: str) -> list[str]:
    """A command that fails unless the volume has what `writing` wrote."""
    return ["grep", "-Fx", text, _FILE]


def pvc(storage_class: str) -> dict[str, Any]:
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": storage_class, "namespace": NAME},
        "spec": {
            "storageClassName": storage_class,
            "accessModes": ["ReadWriteOnce"],
            "resources": {"requests": {"storage": "1Gi"}},
        },
    }


def job(pvc_name: str, image: str, command: Sequence[str], node: str | None) -> dict[str, Any]:
    """A Job, since its pod gets an arbitrary user, as an application's does.

    A pod that an administrator creates directly may run as root.
    """
    container = {
        "name": "main",
        "image": image,
        "command": list(command),
        "volumeMounts": [{"name": "data", "mountPath": _FOLDER}],
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": {
            "runAsNonRoot": True,
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "seccompProfile": {"type": "RuntimeDefault"},
        },
    }
    pod = {
        "restartPolicy": "Never",
        "nodeSelector": {"kubernetes.io/hostname": node} if node else {},
        "containers": [container],
        "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": pvc_name}}],
    }
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"generateName": f"{NAME}-", "namespace": NAME},
        "spec": {"backoffLimit": 0, "template": {"spec": pod}},
    }
