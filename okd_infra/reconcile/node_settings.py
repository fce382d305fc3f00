"""The task of CONVERGE that gives the nodes their keys, logins, CAs, mirrors and manifests."""

from okd_infra.findings import Finding
from okd_infra.onhelper import protocol
from okd_infra.onhelper.tasks import Task
from okd_infra.reconcile import key_rotation
from okd_infra.remote import ssh

NAME = "applying the nodes' settings"  # also its key in the saved journal


def task(
    request: protocol.NodeSettings, shell: ssh.Shell, attempt: str, warnings: list[Finding]
) -> Task:
    """The task adds to `warnings` if it runs."""

    def apply() -> protocol.NodeOutcome:
        outcome = shell.follow(protocol.UPDATE_NODE_SETTINGS, request)
        key_rotation.revoke_on_bootstrap(shell, request["lab"], outcome["revoked_keys"], warnings)
        texts = list(outcome["warnings"])
        if settings := dict.fromkeys(each["setting"] for each in outcome["waiting"]):
            texts.append(
                f"the cluster does not have {', '.join(settings)} as the stack file does, and "
                "this update has left that alone; see pulumi preview, and run pulumi up again"
            )
        warnings.extend(Finding("nodes", "warning", text) for text in texts)
        return outcome

    # With nothing named, the helper skips a cluster that is down, so it must look again each time.
    # A restore brings older settings back. It also changes `attempt`, so this task runs again.
    inputs = [request["parts"], request["manifests"], request["named"], attempt]
    return Task(NAME, apply, None if request["named"] == [] else inputs)
