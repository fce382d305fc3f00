"""A new cluster on the same helper: this clears the old one away, and `pulumi up` installs."""

from dataclasses import replace

from okd_infra.cli.asking import Consent
from okd_infra.cli.deployment import Deployment
from okd_infra.cli.operations import updating
from okd_infra.config.keys import public_half
from okd_infra.engine.state_file import editing
from okd_infra.errors import ConfigError, UserError, set_command
from okd_infra.history import edits
from okd_infra.history.record import Remains
from okd_infra.live import own_machines
from okd_infra.onhelper import protocol
from okd_infra.plan import Plan


def reinstall(deployment: Deployment, typed: str | None, consent: Consent) -> None:
    remains = deployment.state.remains
    if remains and remains.stage == "installing":
        consent.announce(["The old cluster is gone already. This installs the new one."])
    else:
        remains = _clear_away(deployment, typed, consent)
    try:
        updating.update_unasked(deployment)
    except updating.UpdateFailed:
        _note(deployment, replace(remains, stage="failed"))
        raise UserError(
            "the install did not finish\n"
            "  pulumi up goes on with it, and okd-infra reinstall starts over"
        ) from None
    deployment = deployment.reopened()
    plan = deployment.access.plan
    if plan.bootstrap and not updating.next_plan(deployment).bootstrap:
        updating.update_unasked(deployment)
    elif plan.bootstrap:
        print(f"Retire the bootstrap node: {set_command('bootstrap')} false && pulumi up")
    print(f"{plan.zone} is a new cluster. It has new credentials: run okd-infra kubeconfig.")


def _clear_away(deployment: Deployment, typed: str | None, consent: Consent) -> Remains:
    access, state = deployment.reached(), deployment.state
    remains = state.remains or Remains.of(access.plan, deployment.record)
    plan = deployment.loaded(remains.history).plan
    if lost := list(edits.lost_volumes(plan, public_half(access.private_key), remains.nfs_helper)):
        raise ConfigError(deployment.document.source, lost)
    if plan.settings.protect or access.plan.settings.protect:
        raise UserError("protect keeps this cluster\n  set protect to false, and run pulumi up")
    nodes = [vm for vm in state.vms.values() if vm.is_node]
    doomed = updating.own_guests(deployment, nodes)
    with access.shell() as shell:
        shell.run(["true"])
        _have_name_typed(access.plan, len(doomed), typed, consent)
        _note(deployment, replace(remains, stage="clearing"))
        updating.destroy(deployment, doomed.values())
        for node in access.plan.existing_nodes:  # or the old cluster would go on answering
            own_machines.power_off(shell, node)
        shell.follow(protocol.FORGET, None)
    with editing(deployment.name) as file:
        updating.forget(file, deployment, (vm.address for vm in nodes))
        file.forget([step for step in file.steps("snapshot") if step["parent"] == state.urn])
        updating.remember(file, deployment, replace(remains, stage="installing"))
    return remains


def _have_name_typed(plan: Plan, count: int, typed: str | None, consent: Consent) -> None:
    name = plan.settings.cluster.name
    changes = [f"This deletes the cluster {name}: {count} VMs, with all that is on their disks."]
    for node in plan.existing_nodes:
        changes.append(f"{node.name} is switched off, and its {node.install_disk} is erased.")
    consent.ask_for_name(changes, name, typed)


def _note(deployment: Deployment, remains: Remains) -> None:
    with editing(deployment.name) as file:
        updating.remember(file, deployment, remains)
