"""Stops, starts and restarts a cluster's machines, in an order that the cluster survives."""

import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from typing import Protocol

from okd_infra.errors import UserError, quoted
from okd_infra.onhelper import protocol
from okd_infra.onhelper.protocol import ClusterView, LabRequest, Rpc, TimedNodesRequest
from okd_infra.plan import Machine, Plan
from okd_infra.remote import etcd, own_machines, planned_stop, traffic
from okd_infra.remote.access import Access
from okd_infra.remote.ssh import Unreachable
from okd_infra.render import facts

HALT_SECONDS = 600
_BOOT_SECONDS = 300
_RESTART_SECONDS = 30
_DAY = 24 * 3600


class Announcer(Protocol):
    """The part of the command's `Announcer` that is used here."""

    def announce(self, changes: Sequence[str]) -> None: ...

    @property
    def recheck(self) -> Callable[[], None]: ...


def quorum_risk(plan: Plan, node: Machine, cluster: ClusterView) -> str | None:
    """Returns the reason why `node` must not go down now, if there is one."""
    if cluster.error:
        return cluster.error
    if node.role != "control-plane":
        return None
    others = [other.name for other in plan.control_plane if other != node]
    if down := [name for name in others if cluster.nodes.get(name, "absent")]:
        return f"{', '.join(down)} is not Ready, so etcd could lose its quorum"
    problem = cluster.operators.get("etcd", "missing")
    return problem and f"the etcd operator is {problem}"


def members_off(access: Access) -> set[str]:
    """Lists the control-plane nodes whose VM is known to be gone or stopped."""
    members = [node for node in access.plan.control_plane if not node.is_existing]
    found = access.hypervisor.list_guests([node.vm_id for node in members])
    return {
        node.name
        for node in members
        if not (guest := found.get(node.vm_id))
        or (guest.description is not None and not guest.is_running)
    }


def why_no_api(access: Access) -> UserError:
    """Explains why the API is down, from the state of etcd's quorum."""
    with access.shell() as shell:
        return etcd.why_no_api(shell, access.plan.control_plane, members_off(access))


class Power:
    def __init__(self, access: Access, announcer: Announcer, say: Callable[[str], None]) -> None:
        self._access, self._plan, self._announcer, self._say = access, access.plan, announcer, say
        vms = access.hypervisor.vms()
        self._vms = {name: vm for name, vm in vms.items() if vm.is_reachable}
        self._unreachable = {name: vm for name, vm in vms.items() if not vm.is_reachable}
        self._lab = facts.lab(self._plan)
        members = self._plan.workers + self._plan.control_plane
        self._members = tuple(node for node in members if node.name not in self._unreachable)

    def restart(self, names: Sequence[str]) -> None:
        if self._unreachable.keys() & set(names):
            raise UserError(f"{self._unreachable_message()}\n  start that host first")
        order = [
            m for m in self._members + self._plan.helpers if m.name in self._vms or m.install_disk
        ]
        if unknown := set(names) - {machine.name for machine in order}:
            known = ", ".join(machine.name for machine in order)
            raise UserError(f"{quoted(min(unknown))} has no VM to restart\n  use some of: {known}")
        selected = [
            machine
            for machine in order
            if machine.name in names
            or (not (names or machine.is_existing) and self._vms[machine.name].has_pending())
        ]
        self.refuse_locked(selected)
        if selected and (held := self._held_by_drains()):  # the cluster would never get healthy
            raise UserError(f"{_describe_held(held)}\n  first run: {_resume_commands(held)}")
        if self._unreachable:
            self._say(f"warning: {self._unreachable_message()}")
        if not selected:
            self._say("No change is waiting.")
            return
        self._announcer.announce([self._describe_restart(machine) for machine in selected])
        for machine in selected:
            if machine.role == "helper":
                self._restart_helper(machine)
            else:
                self._restart_node(machine)
        self._say(f"Restarted {_names(selected)}.")

    def _describe_restart(self, machine: Machine) -> str:
        if machine.role != "helper" and len(self._members) > 1:
            return f"This drains and restarts {machine.name}."
        return f"This restarts {machine.name}."

    def _restart_node(self, node: Machine) -> None:
        if (cluster := self._cluster()).error:
            raise UserError(f"stopping before {node.name}: {why_no_api(self._access)}")
        if risk := quorum_risk(self._plan, node, cluster):
            raise UserError(f"stopping before {node.name}: {risk}\n  see okd-infra status")
        with traffic.out_of_load_balancer(self._access, node):
            if len(self._members) > 1:
                self.follow(protocol.DRAIN, [node], self._plan.settings.cluster.drain_timeout)
            if node.is_existing:
                self._announcer.recheck()
                self._say(f"rebooting {node.name}")
                with self._access.shell() as shell:
                    own_machines.reboot(shell, node)
            else:
                self.shut_down([node])
                self.boot([node])
        self.follow(protocol.REJOIN, [node], self._plan.settings.cluster.install_timeout)

    def _restart_helper(self, helper: Machine) -> None:
        traffic.fail_over(self._access, helper)
        self.shut_down([helper])
        self.boot_helper(helper)

    def boot_helper(self, helper: Machine) -> None:
        self.boot([helper])
        self._await_login(helper)
        if self._plan.shared_address:  # so that this helper serves before the other goes down
            with self._access.shell(helper) as shell:
                shell.run(["sudo", "-n", "systemctl", "start", "keepalived"])

    def stop(self, *, force: bool) -> None:
        self.refuse_locked([m for m in self._plan.vms if self._was_running(m)])
        if is_up := self._is_api_up():
            self._check_certificates(force)
        else:
            self._say("The API does not answer, so the certificates' age is unknown.")
        groups = self._plan.workers, self._plan.api_servers, self._plan.helpers
        selected = [m for group in groups for m in group if self._was_running(m) or m.install_disk]
        changes = [f"This cordons {_names(self._members)}."] if is_up else []
        self._announcer.announce([*changes, f"This shuts down {_names(selected) or 'no machine'}."])
        helpers = [m for m in self._plan.helpers if m.is_existing or self._was_running(m)]
        planned_stop.announce(self._access, helpers, is_stopped=True)
        if is_up:  # so that pods do not crowd onto whichever node comes back first
            self.follow(protocol.CORDON, self._members, 0)
        for group in groups:
            self.shut_down(group)
        if self._unreachable:
            raise UserError(
                f"the rest is stopped, but {self._unreachable_message()}\n  check that it is off"
            )
        self._say("Stopped. okd-infra start brings it back.")

    def _is_api_up(self) -> bool:
        with suppress(Unreachable):
            # An operation that is restarting the helper cannot hold its lock until it is back.
            if self._was_running(helper := self._plan.helpers[0]):
                self._await_login(helper, _RESTART_SECONDS)
            return not self._cluster().error
        return False

    def _check_certificates(self, force: bool) -> None:
        with self._access.shell() as shell:
            times = shell.call(protocol.CERTIFICATES, LabRequest(lab=self._lab))
        if time.time() < (rotated := times["installed_at"] + _DAY):
            warning = f"the cluster replaces its first certificates by {_date(rotated)}"
            if not force:
                fix = "wait until then, or add --force and start it again before that time"
                raise UserError(f"{warning}, and may not recover if it is off then\n  {fix}")
            self._say(f"warning: {warning}; start it again before that time")
        if expiry := times["expire_at"]:
            self._say(f"Start it before {_date(expiry)}, when the kubelets' signer expires.")

    def start(self) -> None:
        self.refuse_locked([m for m in self._plan.vms if not self._was_running(m)])
        held = self._held_by_drains()
        helpers, control_plane, workers = (
            [machine for machine in group if machine.name not in held]
            for group in (self._plan.helpers, self._plan.control_plane, self._plan.workers)
        )
        machines = helpers + control_plane + workers
        off = [m for m in machines if m.name in self._vms and not self._was_running(m)]
        self._announcer.announce(
            [
                f"This starts {_names(off) or 'no VM'}.",
                "It approves the planned nodes' certificate requests, "
                "and uncordons those that okd-infra has cordoned.",
            ]
        )
        self.boot(helpers)
        helpers = [m for m in helpers if m.name not in self._unreachable]
        for helper in helpers[:1]:
            self._await_login(helper)
        self._announcer.recheck()  # a helper that was off could not be locked until now
        self.boot(control_plane)
        self.boot(workers)
        planned_stop.announce(self._access, helpers, is_stopped=False)
        traffic.readmit_all(self._access)
        if by_hand := [node.name for node in self._members if node.is_existing]:
            self._say(f"Switch on {', '.join(by_hand)}. okd-infra cannot start existing machines.")
        timeout = self._plan.settings.cluster.install_timeout
        away = {*self._unreachable, *held}
        members = [node for node in self._plan.control_plane if node.name not in away]
        if away and helpers and 2 * len(members) > len(self._plan.control_plane):
            # The operators would not all become healthy, but the other nodes can run pods.
            self.follow(
                protocol.UNCORDON, [n for n in self._members if n.name not in away], timeout
            )
        if self._unreachable:
            fix = "start that host, then run okd-infra start again"
            raise UserError(f"the rest is on, but {self._unreachable_message()}\n  {fix}")
        if held:
            fix = f"run {_resume_commands(held)}, then run okd-infra start again"
            raise UserError(f"the rest is on, but {_describe_held(held)}\n  {fix}")
        self.follow(protocol.REJOIN, self._members, timeout)
        self._say("Every node is Ready, and every operator healthy.")

    def _held_by_drains(self) -> dict[str, str]:
        """Returns the drained host of each machine that waits for it, and has not migrated."""
        datacenter = self._access.hypervisor.datacenter()
        return {
            name: hosts[-1]
            for name, hosts in (datacenter.drains() if datacenter else {}).items()
            if (vm := self._vms.get(name)) and (vm.host in hosts or not vm.was_running)
        }

    def _unreachable_message(self) -> str:
        hosts = ", ".join(sorted({vm.host for vm in self._unreachable.values()}))
        return f"{', '.join(self._unreachable)} cannot be reached: {hosts} does not answer"

    def _was_running(self, machine: Machine) -> bool:
        return machine.name in self._vms and self._vms[machine.name].was_running

    def refuse_locked(self, machines: Sequence[Machine]) -> None:
        """Refuses a locked VM before the first change, so that no cluster is left half on."""
        for machine in machines:
            if (vm := self._vms.get(machine.name)) and vm.obstacle:
                raise UserError(f"{machine.name} {vm.obstacle}")

    def shut_down(self, machines: Sequence[Machine]) -> None:
        selected = [m for m in machines if m.name in self._vms or m.install_disk]
        self._announcer.recheck()
        self._in_parallel("shutting down", selected, self._shut_down_one)

    def _shut_down_one(self, machine: Machine) -> None:
        if machine.is_existing:
            with self._access.shell() as shell:
                own_machines.power_off(shell, machine)
        else:
            self._vms[machine.name].shut_down(HALT_SECONDS)

    def boot(self, machines: Sequence[Machine]) -> None:
        off = [m for m in machines if m.name in self._vms and not self._vms[m.name].is_running()]
        self._in_parallel("starting", off, lambda machine: self._vms[machine.name].start())

    def _in_parallel(
        self, doing: str, machines: Sequence[Machine], act: Callable[[Machine], None]
    ) -> None:
        if machines:
            self._say(f"{doing} {_names(machines)}")
            with ThreadPoolExecutor(16) as threads:
                list(threads.map(act, machines))

    def _await_login(self, helper: Machine, seconds: int = _BOOT_SECONDS) -> None:
        with self._access.shell(helper) as shell:
            shell.run_once_up(seconds)

    def _cluster(self) -> ClusterView:
        with self._access.shell() as shell:
            return shell.call(protocol.OBSERVE, LabRequest(lab=self._lab)).cluster

    def follow(
        self, rpc: Rpc[TimedNodesRequest, None], nodes: Sequence[Machine], timeout: int
    ) -> None:
        request = TimedNodesRequest(
            lab=self._lab, nodes=[node.name for node in nodes], timeout=timeout
        )
        with self._access.shell() as shell:
            shell.follow(rpc, request)


def _describe_held(held: Mapping[str, str]) -> str:
    return ", ".join(f"{name} is drained with {host}" for name, host in held.items())


def _resume_commands(held: Mapping[str, str]) -> str:
    return "; ".join(f"okd-infra resume-host {host}" for host in sorted(set(held.values())))


def _names(machines: Sequence[Machine]) -> str:
    return ", ".join(machine.name for machine in machines)


def _date(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M} UTC"
