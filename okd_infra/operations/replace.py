"""`okd-infra replace`: deletes one machine's VM, and runs `pulumi up` to create a blank one."""

from okd_infra.errors import UserError, quoted
from okd_infra.hypervisors.owner_tags import Guest
from okd_infra.hypervisors.power import HALT_SECONDS, members_off, why_no_api
from okd_infra.onhelper import protocol
from okd_infra.operations import absent_helpers, losses, updating
from okd_infra.operations.consent import Consent
from okd_infra.operations.deployment import Deployment
from okd_infra.plan import Machine
from okd_infra.remote import backup_guard, etcd, own_machines, ssh, traffic
from okd_infra.remote.access import Access
from okd_infra.render import facts
from okd_infra.state.change_list import Change
from okd_infra.state.resolve import resolve


def replace(deployment: Deployment, name: str, host: str | None, consent: Consent) -> None:
    latest = deployment.state.latest_plan
    named = (resolve(latest) if latest else deployment.require_helper().plan).machine(name.lower())
    deployment = absent_helpers.left_out(deployment, replaced=name.lower())
    access = deployment.access
    joined = deployment.record.machines if deployment.record else ()
    if named and named.install_disk and named.name not in joined:
        _retry_install(deployment, named, consent)
        return
    record, deployed = updating.require_record(deployment), _replaceable_machine(deployment, name)
    # The only pending edits that apply are those of this machine's host, storage, MAC or disk.
    machine = updating.next_plan(deployment, deployed.name).machine(deployed.name)
    assert machine
    if machine.is_existing:
        _reinstall_own_machine(deployment, machine, consent)
        return
    vms = [vm for vm in deployment.state.vms.values() if vm.address == str(machine.ip)]
    guest = updating.own_guests(deployment, vms).get(str(machine.ip))
    host = _new_host(deployment, machine, host, guest)
    if machine.role != "helper" and _is_being_replaced(deployment, machine, guest) and not host:
        consent.announce([f"{machine.name} has its blank VM already. This waits for it to join."])
    else:
        changes = _describe(deployment, machine, guest, host)
        if guest:
            consent.ask(changes)
        else:
            consent.announce(changes)
        if host:
            updating.save(deployment, record.on_host(machine.name, host))
        if guest:
            if guest.is_running:
                _take_down(access, machine, consent)
            consent.recheck()
            updating.delete_vms(deployment, [guest])
        updating.forget_deleted(deployment, [str(machine.ip)])
    if machine.role != "helper":
        traffic.readmit_all(access)
    updating.update_as_deployed(deployment, machine=machine.name)
    print(f"{machine.name} has a new VM, and is back in service.")


def _describe(
    deployment: Deployment, machine: Machine, guest: Guest | None, host: str | None
) -> list[Change | str]:
    access = deployment.access
    storage = ", ".join(dict.fromkeys(disk.storage for disk in machine.disks))
    blank = f"blank, on {host or machine.host} in {storage}"
    changes: list[Change | str] = [f"{machine.name} gets a blank VM:"]
    name = f"VM {access.plan.vm_name(machine)}"
    changes.append(losses.of_vm(guest, blank) if guest else Change(name, new=blank))
    if machine.role != "helper":
        changes += losses.of_pvcs(access, [machine])
    elif guest:
        changes += backup_guard.before_replacing(
            access, machine, deployment.record, is_running=guest.is_running
        )
    return changes


def _reinstall_own_machine(deployment: Deployment, node: Machine, consent: Consent) -> None:
    """Reinstalls one of the user's own machines.

    The old system is powered off first, because it would keep its Node and its etcd member alive.
    """
    access, record = deployment.access, updating.require_record(deployment)
    with access.shell() as shell:
        if _is_being_replaced(deployment, node, None):
            _retry_install(deployment, node, consent)
            return
        if not (answers := shell.reaches(node)):
            _refuse_if_kubelet_runs(access, shell, node)
        consent.ask([losses.of_install(access.plan, node), *losses.of_pvcs(access, [node])])
        if answers:
            _take_down(access, node, consent)
    traffic.readmit_all(access)
    updating.save(deployment, updating.with_new_install(record, node))
    updating.update_as_deployed(deployment, machine=node.name)
    print(f"{node.name} has been reinstalled, and is back in the cluster.")


def _refuse_if_kubelet_runs(access: Access, shell: ssh.Shell, node: Machine) -> None:
    """Raises if the kubelet runs. It would keep its Node, so the update would install nothing."""
    request = protocol.NodesRequest(lab=facts.lab(access.plan), nodes=[node.name])
    if not shell.call(protocol.SILENT_KUBELETS, request):
        fix = "power it off, and run this command again"
        raise UserError(f"{node.name} still runs, and does not answer SSH\n  {fix}")


def _retry_install(deployment: Deployment, node: Machine, consent: Consent) -> None:
    """Allows another install on a user's own machine that began an install and never joined."""
    consent.ask([losses.of_install(deployment.access.plan, node)])
    with deployment.access.shell() as shell:
        shell.call(protocol.REOFFER, str(node.ip))
    print(f"{node.name} may be installed once more. Boot it while pulumi up waits for it.")


def _replaceable_machine(deployment: Deployment, name: str) -> Machine:
    plan = deployment.access.plan
    candidates = (m for m in plan.machines if m.role != "bootstrap")
    machines = {m.name: m for m in candidates if m.install_disk or not m.is_existing}
    if not (machine := machines.get(name.lower())):
        raise UserError(f"{quoted(name)} has no VM to replace\n  use one of: {', '.join(machines)}")
    if plan.control_plane == (machine,):
        raise UserError(
            f"{machine.name} is the only control-plane node, so no other has a copy of etcd\n"
            "  run okd-infra restore to return to a backup, or okd-infra reinstall to start over"
        )
    if machine.role == "control-plane" and plan.settings.protect:
        raise UserError(f"{machine.name} is protected\n  set protect to false, and run pulumi up")
    if machine == plan.helpers[0] and plan.settings.finish.nfs:
        raise UserError(
            f"{machine.name} holds the volumes of finish.nfs\n"
            "  run okd-infra backup --volumes, turn finish.nfs off and run pulumi up first"
        )
    return machine


def _new_host(
    deployment: Deployment, planned: Machine, given: str | None, guest: Guest | None
) -> str | None:
    """Chooses the new VM's host: the given one, else the old VM's. None means the planned host."""
    may_move = "host" in planned.derived and planned.role != "helper"
    if given and not may_move and given != planned.host:
        key = planned.keys["host"]
        raise UserError(
            f"--host cannot move {planned.name}\n  set {key} to {quoted(given)} instead"
        )
    host = given or (guest.host if guest and may_move else planned.host)
    online = deployment.access.hypervisor.hosts()
    if host not in online:
        how = "add --host with" if may_move else f"set {planned.keys['host']} to"
        raise UserError(
            f"the host {quoted(host)} does not answer\n  {how} one of: {', '.join(online)}"
        )
    return host if may_move and host != planned.host else None


def _is_being_replaced(deployment: Deployment, node: Machine, guest: Guest | None) -> bool:
    """Whether an earlier run has made the blank VM. Raises if replacing is unsafe now."""
    with deployment.access.shell() as shell:
        membership = updating.membership(deployment, shell)
        if not membership["has_api"]:
            raise why_no_api(deployment.access)
        unfinished = *membership["blank"], *membership["joining"]
        exists = guest or node.is_existing
        if exists and node.name in (*unfinished, *(membership["unguarded_for"] or "").split()):
            return True
        if not (node.is_existing or (guest and guest.is_running)) and shell.reaches(node):
            raise UserError(
                f"{node.name} has no running VM, yet a machine at {node.ip} answers as that node\n"
                "  power that machine off; its host may seem down, but it is still running"
            )
        _check_quorum(deployment.access, shell, node)
    return False


def _check_quorum(access: Access, shell: ssh.Shell, node: Machine) -> None:
    if node.role != "control-plane":
        return
    nodes = access.plan.control_plane
    others_first = sorted(nodes, key=lambda other: other == node)
    members = etcd.Etcd(shell, others_first, members_off(access)).members
    if risk := etcd.risk_of_losing(members, nodes, node):
        raise UserError(
            f"{node.name} cannot be replaced now: {risk}\n  start or replace that node first"
        )


def _take_down(access: Access, machine: Machine, consent: Consent) -> None:
    """Moves traffic and pods off a machine, and shuts a node down."""
    if machine.role == "helper":
        traffic.fail_over(access, machine)
        return
    timeout = access.plan.settings.cluster.drain_timeout
    request = protocol.TimedNodesRequest(
        lab=facts.lab(access.plan), nodes=[machine.name], timeout=timeout
    )
    with traffic.out_of_load_balancer(access, machine), access.shell() as shell:
        shell.follow(protocol.DRAIN, request)
        consent.recheck()  # the drain may have taken minutes
        _check_quorum(access, shell, machine)
        if shell.reaches(machine):  # a clean shutdown lets an etcd leader step down
            print(f"shutting down {machine.name}")
            if machine.is_existing:
                own_machines.power_off(shell, machine)
            else:
                access.hypervisor.vms()[machine.name].shut_down(HALT_SECONDS)
