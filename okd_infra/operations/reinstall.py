"""`okd-infra reinstall`: deletes the cluster, and installs a new one with the same helper."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from okd_infra.errors import ConfigError, UserError, set_command
from okd_infra.findings import as_text
from okd_infra.hypervisors.owner_tags import Guest
from okd_infra.onhelper import protocol
from okd_infra.operations import absent_helpers, losses, updating
from okd_infra.operations.consent import Consent
from okd_infra.operations.deployment import Deployment
from okd_infra.operations.pulumi_up import UpdateFailed
from okd_infra.plan import Machine, Plan, hardware_rules
from okd_infra.remote import own_machines
from okd_infra.state import pending
from okd_infra.state.changes import Change, Impact, changes
from okd_infra.state.facts import helper_seed
from okd_infra.state.record import ReinstallState
from okd_infra.state.resolve import StoredPlan

_ALREADY_DELETED = "The old cluster is gone already, so this continues the reinstall."


def reinstall(deployment: Deployment, typed_name: str | None, consent: Consent) -> None:
    deployment = absent_helpers.require_both(deployment, "it would keep the old cluster's settings")
    reinstall_state = deployment.state.reinstall_state or ReinstallState.of(
        deployment.access.plan, deployment.record
    )
    plan, edits = deployment.load_edited(reinstall_state.history).plan, _pending_edits(deployment)
    _refuse_loss_of_helper(deployment.access.plan, plan, edits)
    install = list(_describe_install(deployment, plan, edits))
    if reinstall_state.stage != "installing":
        _delete_cluster(deployment, plan, reinstall_state, install, typed_name, consent)
    elif edits:
        consent.ask_for_name([_ALREADY_DELETED, *install], _cluster_name(deployment), typed_name)
    else:
        consent.announce([_ALREADY_DELETED, *install])
    if deployment.reopened().document.values != deployment.document.values:
        raise UserError(
            f"{deployment.document.source} was edited after the question\n"
            "  run okd-infra reinstall again, to see the edits and install the new cluster"
        )
    try:
        updating.update_as_edited(deployment)
    except UpdateFailed:
        # Without a reinstall state, the update failed after it had recorded the install.
        if deployment.reopened().state.reinstall_state:
            updating.save(deployment, replace(reinstall_state, stage="failed"))
        raise UserError(
            "the install did not finish\n"
            "  run pulumi up to continue it, or okd-infra reinstall to start over"
        ) from None
    _retire_bootstrap(deployment.reopened(), plan)
    print(f"{plan.zone} is a new cluster. It has new credentials: run okd-infra kubeconfig.")


def _retire_bootstrap(deployment: Deployment, wanted: Plan) -> None:
    """Removes the bootstrap node if the stack file says so, and has no other new edits."""
    if not deployment.access.plan.bootstrap:
        return
    if wanted.settings.bootstrap or _pending_edits(deployment):
        print(f"Retire the bootstrap node: {set_command('bootstrap')} false && pulumi up")
    else:
        updating.update_as_edited(deployment)


def _pending_edits(deployment: Deployment) -> list[str]:
    """Lists the edited settings. `bootstrap` is left out, because an install needs that node."""
    access = deployment.access
    _, keys = pending.compare(StoredPlan.of(access.plan), deployment.document.values)
    if deployment.state.secrets.get("sshPrivateKey") not in (None, access.private_key):
        keys.append("sshPrivateKey")
    return [key for key in keys if key != "bootstrap"]


def _refuse_loss_of_helper(deployed: Plan, edited: Plan, edits: list[str]) -> None:
    """Refuses edits that would delete a helper, with its backups, volumes and image cache."""

    def identity(plan: Plan, helper: Machine) -> object:
        hypervisor = None if helper.is_existing else plan.hardware.section
        return hypervisor, helper_seed(plan, helper, "")

    kept = [identity(edited, helper) for helper in edited.helpers]
    if lost := [h.name for h in deployed.helpers if identity(deployed, h) not in kept]:
        raise UserError(
            f"reinstall keeps the helpers, but pending edits would delete the helper {lost[0]} "
            f"and all data on its disk: {', '.join(edits)}\n"
            "  revert the edits that change a helper, or apply them with pulumi up first; "
            "for another name, domain, network or hypervisor, run pulumi destroy and pulumi up"
        )


def _describe_install(
    deployment: Deployment, plan: Plan, edits: list[str]
) -> Iterator[Change | str]:
    yield f"It installs a new cluster from {deployment.document.source}."
    if listed := _describe_edits(deployment, plan, edits):
        yield "The new cluster gets these edits, which wait for pulumi up:"
        yield from listed
    if sections := deployment.state.from_program:
        yield f"It takes these settings from your program, as it is now: {', '.join(sections)}"
    for node in plan.existing_nodes:
        yield losses.of_install(plan, node)


def _describe_edits(deployment: Deployment, plan: Plan, edits: list[str]) -> list[Change]:
    """Lists old and new values. The effects are left out: they apply to a running cluster."""
    found = []
    if record := deployment.record:
        edited = replace(plan, history=record.history)
        found = changes(record, edited, deployment.secrets, deployment.document.encrypted_keys)
    ignored = "bootstrap", *deployment.state.from_program
    listed = [
        Change(change.setting, change.old, change.new)
        for change in found
        if change.setting.partition(".")[0] not in ignored
        and not (change.is_consequence or change.impact is Impact.UNKNOWN)
    ]
    named = {change.setting for change in listed}
    return [*listed, *(Change(key) for key in edits if key not in named)]


def _describe_deletion(
    deployment: Deployment, to_delete: Collection[Guest]
) -> Iterator[Change | str]:
    plan = deployment.access.plan
    yield f"This deletes the cluster {_cluster_name(deployment)}, with all its objects and PVCs."
    yield from map(losses.of_vm, to_delete)
    if deployment.record:
        yield from losses.of_pvcs(deployment.access, plan.nodes)
    if plan.existing_nodes:
        yield f"It powers off {', '.join(node.name for node in plan.existing_nodes)}."


def _delete_cluster(
    deployment: Deployment,
    plan: Plan,
    reinstall_state: ReinstallState,
    install: list[Change | str],
    typed_name: str | None,
    consent: Consent,
) -> None:
    access, state = deployment.access, deployment.state
    if plan.settings.protect or access.plan.settings.protect:
        raise UserError("this cluster is protected\n  set protect to false, and run pulumi up")
    _check_new_install(deployment, plan)
    if deployment.record:
        updating.next_plan(deployment)  # raises if the program cannot run
    nodes = [vm for vm in state.vms.values() if vm.is_node]
    to_delete = updating.own_guests(deployment, nodes).values()
    with access.shell() as shell:
        shell.run(["true"])  # fail before the question if the helper is down
        question = [*_describe_deletion(deployment, to_delete), *install]
        consent.ask_for_name(question, _cluster_name(deployment), typed_name)
        updating.save(deployment, replace(reinstall_state, stage="clearing"))
        updating.delete_vms(deployment, to_delete)
        for node in access.plan.existing_nodes:  # otherwise the old cluster keeps running
            own_machines.power_off(shell, node)
    for helper in (each for each in access.plan.helpers if str(each.ip) in access.host_keys):
        with access.shell(helper) as shell:
            shell.follow(protocol.RESET, None)
    updating.forget_deleted(deployment, (vm.address for vm in nodes))
    updating.save(deployment, replace(reinstall_state, stage="installing"))


def _check_new_install(deployment: Deployment, plan: Plan) -> None:
    """Runs the checks that only a new cluster must pass, before the old one is deleted."""
    if problems := list(hardware_rules.other_disks(plan, is_live=True)):
        raise ConfigError(deployment.document.source, deployment.document.located(problems))
    if found := deployment.access.hypervisor.check_storage_token(plan):
        raise UserError(as_text(found))


def _cluster_name(deployment: Deployment) -> str:
    return deployment.access.plan.settings.cluster.name
