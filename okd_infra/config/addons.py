"""The settings of an add-on."""

from typing import Annotated, Any

from pydantic import BeforeValidator

from okd_infra.config import cluster_values as c
from okd_infra.config import on_change as on
from okd_infra.config import values as v
from okd_infra.config.section import Section
from okd_infra.config.values import ENCRYPTED, Many, matching


def _chart_values(value: object) -> object:
    return _with_placeholders(value) if isinstance(value, dict) else v.text(value)


def _with_placeholders(value: object) -> object:
    """Replaces each value that was set with --secret, since it cannot be read offline."""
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

_SUBSCRIPTION = on.update("Updates the operator's Subscription. OLM may then upgrade the operator.")
_HELM_UPGRADE = on.update("Upgrades the chart's Helm release. Pods that it changes restart.")
_WAITING = on.update("Changes only how the update orders and awaits the add-ons.")


class Addon(Section):
    operator: Annotated[
        c.Word | None,
        on.creates(
            "Subscribes to this operator, in place of any earlier one.", "Uninstalls the operator."
        ),
    ] = None
    """The package of an OLM operator."""
    catalog: Annotated[v.Label | None, _SUBSCRIPTION] = None
    """The operator's catalog. On OKD, `okderators` is added for you. Default: any catalog."""
    channel: Annotated[c.Word | None, _SUBSCRIPTION] = None
    """The operator's channel. Default: the package's default channel."""
    chart: Annotated[
        Chart | None,
        on.creates("Installs this chart, in place of any earlier one.", "Uninstalls the chart."),
    ] = None
    """A Helm chart: `oci://HOST/PATH/CHART`, or a repository's URL and then `/CHART`."""
    version: Annotated[c.Word | None, _HELM_UPGRADE] = None
    """The chart's version."""
    values: Annotated[ChartValues | None, on.hidden(_HELM_UPGRADE)] = None
    """The chart's values, or the path of a file with them."""
    manifests: Annotated[
        v.Folder | None, on.creates("Applies this folder.", "Removes the folder's objects.")
    ] = None
    """A folder with manifests, a kustomization or a chart. Applied after `operator` and `chart`."""
    namespace: Annotated[
        v.Label | None,
        on.update(
            "Applies the add-on in this namespace, and removes it from the old one. No data moves."
        ),
    ] = None
    """The add-on's namespace, which is created if it is missing. Default: the add-on's name."""
    after: Annotated[tuple[v.Label, ...], Many, _WAITING] = ()
    """Add-ons that must be ready first."""
    timeout: Annotated[v.Seconds, _WAITING] = 1200
    """How long to wait for the add-on to become ready."""
    delete_data: Annotated[
        v.Flag,
        on.update(
            "Deletes the objects that were removed from this add-on but kept, also PVCs.",
            "Objects that may hold data are no longer deleted.",
            loses_data=lambda _, new: new,
        ),
    ] = False
    """Let pruning delete what may hold data: PVCs, volumes, CRDs and custom resources."""
