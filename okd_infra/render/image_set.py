"""The container images of a stack, and the configuration with which oc-mirror copies them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from okd_infra.config.manifests import objects
from okd_infra.config.models import Secrets
from okd_infra.onhelper import release_files
from okd_infra.onhelper.protocol import OKDERATORS, Addon, Operator
from okd_infra.plan import Plan, mirrors
from okd_infra.render import addons, downloads
from okd_infra.render.addons import catalogs, nfs, okderators, proxmox

_DRIVERS_IMAGES = {nfs.CHART: nfs.IMAGES, proxmox.CHART: proxmox.IMAGES}
_IMAGE = re.compile(r"[a-z0-9][a-z0-9._/:-]*(:\w[\w.-]*)?(@sha256:[0-9a-f]{64})?", re.ASCII)


class Catalog(NamedTuple):
    repository: str
    tags: Sequence[str]  # the first that exists is used
    operators: Sequence[Operator]


def operator_catalogs(plan: Plan) -> list[Catalog]:
    cluster, by_name = plan.settings.cluster, catalogs.operators_by_catalog(plan, _addons(plan))
    found = [
        Catalog(repository, [release_files.catalog_tag(cluster.version)], by_name[name])
        for name, repository in catalogs.repositories(plan).items()
        if name in by_name
    ]
    if OKDERATORS in by_name:
        pinned = cluster.okderators_tag
        tags = [pinned] if pinned else list(release_files.okderators_tags(cluster.release))
        found.append(Catalog(okderators.IMAGE, tags or ["latest"], by_name[OKDERATORS]))
    return found


def images(plan: Plan) -> list[str]:
    """The images of the storage drivers, and those that plain manifests name."""
    charts = (addon["chart"]["address"] for addon in _addons(plan) if addon["chart"])
    found = {image for address in charts for image in _DRIVERS_IMAGES.get(address, ())}
    manifests = objects(plan.manifests)
    for folder in plan.addon_folders.values():
        if folder.kustomization is None:  # a kustomization may replace the images
            manifests += folder.objects
    named = {_in_full(name) for each in manifests for name in _container_images(each.body)}
    return sorted(found | {name for name in named if name.split("/")[0] in mirrors.REGISTRIES})


def configuration(plan: Plan, release_image: str, tags: Mapping[str, str]) -> dict[str, Any]:
    """The ImageSetConfiguration. `tags` has the tag of each catalog, by its repository."""
    operators = [
        {
            "catalog": f"{each.repository}:{tags[each.repository]}",
            "packages": _packages(each.operators),
        }
        for each in operator_catalogs(plan)
    ]
    charts = list(_own_charts(plan))
    wanted = {
        # The graph image needs Red Hat's update service operator. Our mirror has graph.json.
        "platform": {"release": release_image, "graph": False},
        "operators": operators,
        "additionalImages": [{"name": image} for image in images(plan)],
        "helm": {"local": charts} if charts else None,
    }
    return {
        "apiVersion": "mirror.openshift.io/v2alpha1",
        "kind": "ImageSetConfiguration",
        "mirror": {key: value for key, value in wanted.items() if value},
    }


def gaps(plan: Plan) -> Iterator[str]:
    """Names what the user's add-ons may need that the configuration cannot know."""
    known = {*catalogs.repositories(plan), OKDERATORS}
    for addon in _addons(plan):
        key, operator, chart = addon["setting"], addon["operator"], addon["chart"]
        if operator and (name := catalogs.name_of(plan, operator)) not in known:
            yield f"{key}: the catalog {name} is your own, so mirror it yourself"
        if chart and chart["address"] not in _DRIVERS_IMAGES:
            if not downloads.chart(plan, chart):
                yield f"{key}: the chart is on your site already, so mirror its images yourself"
            elif chart["values"] or chart.get("values_file"):
                yield f"{key}: oc-mirror finds only the images of the chart's default values"
        if addon["kustomization"] is not None or "chart_folder" in addon:
            yield f"{key}: the images, remote bases and charts that its folder names are left out"
    if plan.settings.gitops:
        yield "gitops: the images of what Argo CD deploys are left out"


def _addons(plan: Plan) -> list[Addon]:
    return addons.as_published(plan, Secrets())


def _packages(operators: Sequence[Operator]) -> list[dict[str, Any]]:
    packages = []
    for name in sorted({each["package"] for each in operators}):
        channels = {each["channel"] for each in operators if each["package"] == name}
        package: dict[str, Any] = {"name": name}
        if None not in channels:
            named = sorted(map(str, channels))
            # oc-mirror refuses to leave out a package's default channel, unless it gets another.
            package |= {"defaultChannel": named[0], "channels": [{"name": each} for each in named]}
        packages.append(package)
    return packages


def _own_charts(plan: Plan) -> Iterator[dict[str, str]]:
    """oc-mirror renders these itself. It reads no OCI chart, so it gets the mirror's archives."""
    for addon in _addons(plan):
        chart = addon["chart"]
        is_own = chart and chart["address"] not in _DRIVERS_IMAGES
        if chart and is_own and (archive := downloads.chart(plan, chart)):
            yield {"name": addon["name"], "path": archive.path}


def _container_images(value: Any) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from _container_images(item)
    elif isinstance(value, dict):
        for key, item in value.items():
            if key in ("containers", "initContainers") and isinstance(item, list):
                names = (str(each.get("image", "")) for each in item if isinstance(each, dict))
                yield from filter(_IMAGE.fullmatch, names)
            else:
                yield from _container_images(item)


def _in_full(image: str) -> str:
    """Completes a short name, as `nginx`, since oc-mirror needs a registry and a tag."""
    first, _, rest = image.partition("/")
    if rest and re.search("[.:]", first):
        host, path = first, rest
    else:
        host, path = "docker.io", image
    if host == "docker.io" and "/" not in path:
        path = f"library/{path}"
    return f"{host}/{path}" if ":" in path else f"{host}/{path}:latest"
