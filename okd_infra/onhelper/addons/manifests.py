"""Turns an add-on's files into objects, with oc, kustomize and Helm."""

from __future__ import annotations

import base64
import json
import re
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from .. import paths, placeholders
from ..cluster import kube
from ..host import packages, tools
from ..host.system import Failure, digest, run, scratch, write
from ..protocol import Addon, ApplyAddons
from .discovery import Discovery
from .identity import NAMESPACE, annotations_of, group_kind, identity_of
from .objects import CREATED_BY_US, KEPT_BY_US

# The fields that the server adds to an object, and that `oc get` therefore prints.
_SERVER_FIELDS = (
    *("uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink"),
    *("deletionTimestamp", "deletionGracePeriodSeconds"),
)
_NON_SPACE = re.compile(r"\S")
_program_slots = threading.Semaphore(3)  # each takes some 100 MiB
_installing = threading.Lock()


def build(addon: Addon, request: ApplyAddons, discovery: Discovery) -> list[Any]:
    """Returns an add-on's objects. If two have the same name, the later wins, as in `oc apply`."""
    if not addon["files"]:
        return []
    with scratch() as folder:
        for name, text in addon["files"].items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(text.encode(errors="surrogateescape"))
        try:
            objects = _build_in(folder, addon, request, discovery)
        except Failure as error:
            output = str(error).partition(" failed:\n")[2] or str(error)
            raise Failure(
                f"its manifests cannot be built:\n{output.replace(f'{folder}/', '')}"
            ) from None
    filled = (placeholders.filled_manifest(each, addon["secrets"]) for each in objects)
    by_name = {}
    for each in (applicable(each, digest(addon["files"])[:5]) for each in filled):
        written = identity_of(each)
        by_name[written._replace(namespace=written.namespace or addon["namespace"])] = each
    return list(by_name.values())


def applicable(manifest: Any, suffix: str) -> Any:
    """Prepares a manifest for server-side apply. `suffix` completes a `generateName`."""
    metadata = dict(manifest.get("metadata") or {})
    if "uid" in metadata:  # exported from a cluster, so its owners' UIDs are wrong here
        metadata.pop("ownerReferences", None)
    metadata = {key: value for key, value in metadata.items() if key not in _SERVER_FIELDS}
    if not metadata.get("name"):
        if not metadata.get("generateName"):
            raise Failure(f"a {manifest['kind']} has no name")
        metadata["name"] = metadata.pop("generateName") + suffix
    manifest = {key: value for key, value in manifest.items() if key != "status"}
    manifest["metadata"] = metadata
    if annotations := annotations_of(manifest):  # only we may set our own annotations
        metadata["annotations"] = {
            k: v for k, v in annotations.items() if k not in (CREATED_BY_US, KEPT_BY_US)
        }
    if group_kind(manifest) == NAMESPACE:  # or a Project
        return {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}
    if group_kind(manifest) == ("", "Secret") and _is_all_text(manifest.get("stringData")):
        # The server does not track these keys, so it would never remove one.
        texts = manifest.pop("stringData")
        encoded = {
            key: base64.b64encode((text or "").encode()).decode() for key, text in texts.items()
        }
        manifest["data"] = (manifest.get("data") or {}) | encoded
    return manifest


def parsed(text: str) -> list[Any]:
    with scratch() as folder:
        write(file := folder / "manifests.yaml", text.encode())
        return _read(file)


def helm(request: ApplyAddons, *arguments: str | Path) -> str:
    with _installing:
        tools.install(request["helm"], request["web"])
    return _run(request, "helm", *arguments)


def _is_all_text(mapping: Any) -> bool:
    return isinstance(mapping, dict) and all(
        v is None or isinstance(v, str) for v in mapping.values()
    )


def _build_in(folder: Path, addon: Addon, request: ApplyAddons, discovery: Discovery) -> list[Any]:
    if addon["kustomization"] is not None:
        return parsed(_kustomize(folder / addon["kustomization"], request, discovery))
    if "chart_folder" in addon:
        options = "--include-crds", "--dependency-update", f"--namespace={addon['namespace']}"
        chart, capabilities = folder / addon["chart_folder"], _capability_options(discovery, "--")
        rendered = helm(request, "template", addon["name"], chart, *options, *capabilities)
        return parsed(rendered[rendered.find("---") :])  # skips the dependency messages
    for file in (folder / name for name in addon["files"]):
        if not file.suffix.islower():  # oc would skip it
            file.rename(f"{file}.yaml")
    return _read(folder)


def _kustomize(top: Path, request: ApplyAddons, discovery: Discovery) -> str:
    """Builds a kustomization. Installs Helm or Git if kustomize reports that it needs them."""
    arguments = ["oc", "kustomize", str(top), "--enable-helm"]
    if "--helm-api-versions" in run("oc", "kustomize", "--help"):  # only a recent oc has it
        arguments += _capability_options(discovery, "--helm-")
    tried: set[str] = set()
    while True:
        try:
            return _run(request, *arguments)
        except Failure as error:
            if "'git' program" in str(error) and "git" in request and "git" not in tried:
                with _installing:
                    packages.install(request["git"])
                tried.add("git")
            elif "is 'helm' installed" in str(error) and "helm" not in tried:
                with _installing:
                    tools.install(request["helm"], request["web"])
                tried.add("helm")
            else:
                raise


def _capability_options(discovery: Discovery, prefix: str) -> list[str]:
    """The options that tell Helm the cluster's Kubernetes version and API versions."""
    served = set()
    for group in discovery.groups():
        with suppress(kube.ApiError):
            for each in discovery.in_every_version(group):
                served |= {each.api_version, f"{each.api_version}/{each.kind}"}
    release = discovery.api.get("/version")["gitVersion"]
    return [
        f"{prefix}kube-version={release}",
        *(f"{prefix}api-versions={v}" for v in sorted(served)),
    ]


def _read(path: Path) -> list[Any]:
    """Parses manifests with `oc annotate`. Only oc's editing commands work without a cluster."""
    with _program_slots:
        text = run(
            "oc", "annotate", "--local", "okd-infra/none-", "-R", "-f", path, "--output=json"
        )
    objects: list[Any] = []
    end, decoder = 0, json.JSONDecoder()
    while following := _NON_SPACE.search(text, end):
        each, end = decoder.raw_decode(text, following.start())
        objects += each["items"] if each["kind"] == "List" else [each]
    return objects


def _run(request: ApplyAddons, *arguments: str | Path) -> str:
    environment = {"KUBECONFIG": str(paths.KUBECONFIG), **request["web"]["proxy_environment"]}
    with _program_slots:
        return run(*arguments, environment=environment)
