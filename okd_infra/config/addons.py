"""The settings of an add-on."""

from typing import Annotated, Any

from pydantic import BeforeValidator

from okd_infra.config import cluster_values as c
from okd_infra.config import values as v
from okd_infra.config.section import Section
from okd_infra.config.values import ENCRYPTED, Many, matching


def _chart_values(value: object) -> object:
    return _with_placeholders(value) if isinstance(value, dict) else v.text(value)


def _with_placeholders(value: object) -> object:
    """Offline, a value that was set with --secret cannot be read."""
    if isinstance(value, dict):
        return {key: _with_placeholders(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_placeholders(item) for item in value]
    return "ENCRYPTED" if value is ENCRYPTED else value


Chart = Annotated[
    str,
    matching(
        r"(oci|https?)://[\w.-]+(:[0-9]+)?(/[\w.~+-]+)+",
        "a chart's address",
        "write oci://HOST/PATH/CHART, or the repository's URL and then /CHART",
    ),
]
ChartValues = Annotated[dict[str, Any] | str, BeforeValidator(_chart_values)]


class Addon(Section):
    operator: c.Word | None = None
    """The package of an OLM operator."""
    catalog: v.Label | None = None
    """The catalog that offers it. On OKD, `okderators` is added for you. Default: any."""
    channel: c.Word | None = None
    """Default: the package's own."""
    chart: Chart | None = None
    """A Helm chart: `oci://HOST/PATH/CHART`, or a repository's URL and then `/CHART`."""
    version: c.Word | None = None
    """The chart's version."""
    values: ChartValues | None = None
    """The chart's values, or the path of a file with them."""
    manifests: v.Folder | None = None
    """A folder: manifests, a kustomization or a chart. It is applied after the other two."""
    namespace: v.Label | None = None
    """It is made if need be. Default: the add-on's name."""
    after: Annotated[tuple[v.Label, ...], Many] = ()
    """Add-ons that must be ready first."""
    timeout: v.Seconds = 1200
    """How long it may take to be ready."""
    delete_data: v.Flag = False
    """Let pruning delete what may hold data: claims, volumes, CRDs and custom resources."""
