"""The user's own add-ons."""

from collections.abc import Iterator
from typing import Any

from okd_infra.config.addon_files import Folder
from okd_infra.config.models import Secrets
from okd_infra.onhelper.placeholders import secrets_named_in
from okd_infra.onhelper.protocol import OKDERATORS, Addon, Chart, Operator
from okd_infra.plan import Plan
from okd_infra.render.addons import parts


def addons(plan: Plan, secrets: Secrets) -> Iterator[Addon]:
    for name, given in sorted(plan.settings.addons.items()):
        folder, values = plan.addon_folders.get(name, Folder()), plan.addon_values.get(name, {})
        files, namespace = dict(folder.files), given.namespace or name
        used = secrets_named_in([files, values])
        after = [*given.after, *parts.PREREQUISITES]
        if given.catalog == OKDERATORS:
            after.append(OKDERATORS)
        addon = parts.addon(name, f"addons.{name}", namespace) | {
            "after": after,
            "files": files,
            "kustomization": folder.kustomization,
            "secrets": {key: value for key, value in secrets.addon_secrets.items() if key in used},
            "deletes_data": given.delete_data,
            "timeout": given.timeout,
        }
        if given.operator or given.chart or given.manifests:  # else it only prunes old objects
            addon["first"] = [parts.namespace(namespace)]
        if given.operator:
            addon["operator"] = Operator(
                package=given.operator, catalog=given.catalog, channel=given.channel
            )
        if given.chart:
            addon["chart"] = _chart(given.chart, given.version, values)
        if folder.chart:
            addon["chart_folder"] = folder.chart
        yield addon


def _chart(address: str, version: str | None, values: dict[str, Any] | str) -> Chart:
    if isinstance(values, str):
        return Chart(address=address, version=version, values={}, values_file=values)
    return Chart(address=address, version=version, values=values)
