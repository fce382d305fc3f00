"""The types that describe an add-on: an operator, a chart or manifests."""

from __future__ import annotations

from typing import Any, TypedDict

OKDERATORS = "okderators"  # the add-on, and its one object, a CatalogSource


class Tool(TypedDict):
    version: str
    archive: str  # a URL, as is the next
    checksums: str
    member: str


class Operator(TypedDict):
    package: str
    catalog: str | None
    channel: str | None


class MayHaveValuesFile(TypedDict, total=False):
    values_file: str  # its text, in place of `values`


class Chart(MayHaveValuesFile):
    address: str
    version: str | None
    values: dict[str, Any]


class MayBeChartFolder(TypedDict, total=False):
    chart_folder: str  # the one among the files that has a Chart.yaml


class Addon(MayBeChartFolder):
    name: str
    setting: str  # the stack setting, by which messages name the add-on
    namespace: str
    after: list[str]
    # In the order of applying.
    first: list[Any]
    operator: Operator | None
    chart: Chart | None
    objects: list[Any]
    files: dict[str, str]  # a byte that is not UTF-8 is a surrogate escape
    kustomization: str | None  # its folder among the files
    secrets: dict[str, str]  # for the placeholders in the files and the chart's values
    classes: list[str]  # storage classes, each of which is tested with a PVC
    driver: str | None  # the add-on cannot be removed while a PVC uses this CSI driver
    deletes_data: bool
    timeout: int
