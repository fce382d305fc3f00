"""The list of a stack's downloads, which `okd-infra mirror` fetches and `doctor` looks for."""

import json
from typing import Any

from okd_infra.config.models import Secrets
from okd_infra.onhelper import release_files
from okd_infra.onhelper.protocol import Addon
from okd_infra.plan import Plan
from okd_infra.render import addons, downloads, requests, tools
from okd_infra.render.credentials import Credentials
from okd_infra.render.downloads import Download


def every(plan: Plan, streams: list[Any]) -> list[Download]:
    """`streams` are the installer's CoreOS streams. While they are unknown, so are the images."""
    cluster, wanted = plan.settings.cluster, addons.as_published(plan, Secrets())
    found = [
        *downloads.release(plan),
        downloads.streams(plan),
        *downloads.boot_images(plan, streams),
        downloads.nmstatectl(plan),
        downloads.signatures(plan),
        downloads.signing_key(plan),
        downloads.graph(cluster.version),
        downloads.releases(cluster.distribution),
        downloads.cloud_image(plan),
        *(tools.HELM.downloads() if any(map(_needs_helm, wanted)) else ()),
        *(tools.LEGO.downloads() if plan.settings.certificate_mode == "acme" else ()),
        *(downloads.chart(plan, addon["chart"]) for addon in wanted if addon["chart"]),
    ]
    return list(dict.fromkeys(filter(None, found)))


def packages(plan: Plan) -> list[str]:
    """The packages that a helper is set up with. They come from helper.packageMirror."""
    return requests.setup(plan, plan.helpers[0], Credentials.placeholders(plan))["packages"]


def unnamed_images(plan: Plan) -> str:
    """Describes the boot images, for as long as their names are unknown."""
    words = {"iso": "live ISO", "pxe": "kernel, initramfs and rootfs"}
    parts = ", ".join(words[boot] for boot in downloads.boot_formats(plan))
    return f"CoreOS's {parts}, in {plan.settings.cluster.version}/"


def parse_streams(content: bytes) -> list[Any]:
    """Reads a list of streams, or the one that the installer prints. Empty if it is neither."""
    try:
        parsed = json.loads(content)
        streams = parsed if isinstance(parsed, list) else [parsed]
        return streams if all(map(_has_boot_files, streams)) else []
    except (ValueError, LookupError, TypeError):
        return []


def _has_boot_files(stream: Any) -> bool:
    files = (f for boot in ("pxe", "iso") for f in release_files.boot_files(stream, boot).values())
    return all(isinstance(file[key], str) for file in files for key in ("location", "sha256"))


def _needs_helm(addon: Addon) -> bool:
    texts = addon["files"].values() if addon["kustomization"] is not None else ()
    inflates_charts = any("helmchart" in text.lower() for text in texts)
    return bool(addon["chart"]) or "chart_folder" in addon or inflates_charts
