"""Lists the edits that wait for `pulumi up`: of settings, secrets and files."""

from okd_infra.config.declarations import settings_with
from okd_infra.config.on_change import Rule
from okd_infra.errors import ConfigError
from okd_infra.operations.deployment import Deployment
from okd_infra.plan.load import Checked
from okd_infra.state.changes import Change, Impact, changes


def edited(deployment: Deployment) -> Checked:
    """The plan and the secrets of the next update. Raises ConfigError if they have a problem."""
    stored = deployment.record or deployment.state.reinstall_state
    return deployment.load_edited(stored.history if stored else None)


def next_changes(deployment: Deployment, checked: Checked) -> list[Change]:
    record, encrypted = deployment.record, deployment.document.encrypted_keys
    # Only the program knows the current values of the sections that it passes to Cluster.
    return [
        change
        for change in changes(record, checked.plan, checked.secrets, encrypted)
        if not record or change.setting.partition(".")[0] not in deployment.state.from_program
    ]


def keys(deployment: Deployment) -> list[str]:
    """Names each edit. A stack file with problems gives the keys of those instead."""
    if not deployment.record:
        return []
    try:
        checked = edited(deployment)
    except ConfigError as error:
        return sorted({each.key or "a problem" for each in error.problems if not each.is_warning})
    # These say how to reach the lab, so they are in use already, and may differ among a team.
    in_use = {key for key, _, _ in settings_with(checked.plan.settings, Rule.AT_ONCE)}
    in_use.add("proxmoxToken")
    edits = {
        change.setting
        for change in next_changes(deployment, checked)
        if not change.is_consequence and change.impact != Impact.UNKNOWN
    }
    return sorted(edits - in_use)
