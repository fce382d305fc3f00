"""The types that describe an add-on: an operator, a chart or manifests."""

from __future__ import annotations

from typing import Any, TypedDict

OKDERATORS = "okderators"  # the name of the add-on, and of its CatalogSource
OFFLINE_CATALOGS = "offline-catalogs"  # the name of an add-on


class Tool(TypedDict):
    version: str
    archive: str  # a URL
    checksums: str  # a URL
    member: str  # the program's path in the archive


class Operator(TypedDict):
    package: str
    catalog: str | None
    channel: str | None


class MayHaveValuesFile(TypedDict, total=False):
    values_file: str  # the file's text, which replaces `values`


class Chart(MayHaveValuesFile):
    address: str
    version: str | None
    values: dict[str, Any]


class MayBeChartFolder(TypedDict, total=False):
    chart_folder: str  # the folder in `files` that has a Chart.yaml


class Addon(MayBeChartFolder):
    name: str
    setting: str  # the stack setting, by which messages name the add-on
    namespace: str
    after: list[str]
    # The next fields are applied in this order.
    first: list[Any]  # prerequisites, such as the namespace
    operator: Operator | None
    chart: Chart | None
    objects: list[Any]
    files: dict[str, str]  # a byte that is not UTF-8 is a surrogate escape
    kustomization: str | None  # the kustomization's folder in `files`
    secrets: dict[str, str]  # for the placeholders in the files and the chart's values
    classes: list[str]  # storage classes, each of which is tested with a PVC
    driver: str | None  # the add-on cannot be removed while a PVC uses this CSI driver
    deletes_data: bool
    timeout: int
