"""`okd-infra drain-host` and `resume-host`: make a host safe to reboot, and undo that.

The drained host's name is saved on each VM before the VM is touched, and removed once it is back.
All else is observed, so after a kill either command can be run.
"""

import shlex
from collections.abc import Collection, Iterator, Sequence, Set
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import replace

from okd_infra.errors import UserError, quoted
from okd_infra.findings import listed
from okd_infra.hypervisors.datacenter import Capacity, Mobility
from okd_infra.hypervisors.power import Power
from okd_infra.onhelper import protocol
from okd_infra.operations import hosts_costs, hosts_plan
from okd_infra.operations.consent import Consent
from okd_infra.operations.deployment import Deployment
from okd_infra.operations.hosts_costs import Cost, Health, names
from okd_infra.operations.hosts_plan import Migration, Moves, Placement
from okd_infra.plan import Machine
from okd_infra.remote import planned_stop, traffic
from okd_infra.remote.ssh import Unreachable
from okd_infra.render import facts

_NOT_WANTED = Mobility(obstacle="--no-migrate is given")


class _HostOperation:
    """What the two commands share."""

    def __init__(self, deployment: Deployment, consent: Consent, host: str) -> None:
        self._access, self._plan = deployment.access, deployment.access.plan
        self._consent, self._host, self._lab = consent, host, facts.lab(self._plan)
        if not (datacenter := self._access.hypervisor.datacenter()):
            raise UserError(
                "this lab is not on Proxmox VE, so it has no host to drain or resume\n"
                "  to reboot the machine under it, run okd-infra stop, and then okd-infra start"
            )
        if not deployment.record:
            raise UserError("the install has not finished\n  run pulumi up")
        self._datacenter, self._answers = datacenter, datacenter.hosts()
        datacenter.await_tasks(print)
        self._placement = self._locate()
        if host not in {*self._answers, *self._placement.drained_hosts}:
            known = listed(self._answers)
            raise UserError(f"Proxmox has no host named {quoted(host)}\n  use one of: {known}")
        self._power = Power(self._access, consent, print)

    def _locate(self) -> Placement:
        vms = self._access.hypervisor.vms()
        hosts = {name: vm.host for name, vm in vms.items()}
        running = {name for name, vm in vms.items() if vm.was_running}
        return Placement(self._plan, hosts, running, self._datacenter.drains())

    def _migrate(self, migration: Migration) -> None:
        machine = migration.machine
        self._consent.recheck()
        print(f"migrating {machine.name} to {migration.target}")
        # The VM pauses at the end. That loses no request, but another machine answers sooner.
        if machine.role == "helper" and self._is_other_helper_serving(machine):
            traffic.fail_over(self._access, machine)
        with self._out_of_load_balancer_if_spare(machine):
            self._datacenter.migrate(machine, migration.target)

    def _out_of_load_balancer_if_spare(self, machine: Machine) -> AbstractContextManager[None]:
        """Takes a node out of the load balancer, unless it is a backend's last healthy server."""
        servers: dict[str, dict[str, str]] = {}
        if machine.role != "helper":
            with suppress(Unreachable):  # then there is no load balancer either
                servers = self._observe().backends
        healthy = {
            name: {backend for backend, state in states.items() if state == "UP"}
            for name, states in servers.items()
        }
        own = healthy.pop(machine.name, set())
        if own and own <= set().union(*healthy.values()):
            return traffic.out_of_load_balancer(self._access, machine)
        return nullcontext()

    def _is_other_helper_serving(self, helper: Machine) -> bool:
        return any(self._is_serving(other) for other in self._plan.helpers if other != helper)

    def _is_serving(self, helper: Machine) -> bool:
        # systemd runs keepalived only while HAProxy runs.
        check = ["systemctl", "is-active", "keepalived"] if self._plan.shared_address else ["true"]
        with suppress(UserError), self._access.shell(helper) as shell:
            shell.run(check)
            return True
        return False

    def _observe(self) -> protocol.Observation:
        with self._access.shell() as shell:
            return shell.call(protocol.OBSERVE, protocol.LabRequest(lab=self._lab))

    def _down(self, observed: protocol.Observation) -> frozenset[str]:
        """Names the machines that are off, silent, not Ready, or on another drained host."""
        now, cluster = self._locate(), observed.cluster
        may_reboot = now.drained_hosts - {self._host}
        down = names(self._plan.vms) - now.running
        down |= {name for name, host in now.hosts.items() if host in may_reboot}
        down |= {h.name for h in self._plan.helpers if h.name in down or not self._is_serving(h)}
        for node in () if cluster.error else self._plan.control_plane + self._plan.workers:
            if cluster.nodes.get(node.name, "absent") or str(node.ip) not in observed.answering:
                down.add(node.name)
        return frozenset(down)


class Drain(_HostOperation):
    def run(self, *, accepted: Collection[str], migrates: bool, copies_disks: bool) -> None:
        host, placement = self._host, self._placement
        if not self._answers.get(host):
            raise UserError(f"{host} does not answer, so it cannot be drained\n  start it first")
        machines = placement.running_on(host)
        self._power.refuse_locked(machines)
        mobility = {
            m.name: self._datacenter.mobility(m) if migrates else _NOT_WANTED for m in machines
        }
        capacities = self._datacenter.capacities()
        moves = hosts_plan.leaving(placement, host, mobility, capacities, copies_disks=copies_disks)
        stopping = [each.machine for each in moves.unmoved]
        health = self._health(names(stopping))
        evicted = self._evictable(health, names(stopping))
        others_up = {h for h, answers in self._answers.items() if answers} - placement.drained_hosts
        costs = hosts_costs.of_machines(self._plan, health, names(stopping))
        costs += hosts_costs.of_host(self._datacenter.votes(), host, others_up)
        changes = [*hosts_plan.describe_drain(moves, evicted), *self._notes()]
        _refuse_unless_accepted(costs, accepted, [*changes, "Nothing was changed."])
        changes += [f"Accepted: {cost.message}." for cost in costs]
        if machines:
            self._consent.ask(changes)
            with self._advice_on_failure():
                self._carry_out(moves, health, evicted, accepted)
        else:
            self._consent.announce([f"No VM of this cluster runs on {host}.", *changes])
            traffic.readmit_all(self._access)
        then = f" Afterwards, run: okd-infra resume-host {host}"
        print(
            f"{host} is safe to reboot.{then if machines or placement.drained_from(host) else ''}"
        )

    def _carry_out(
        self, moves: Moves, health: Health, evicted: Set[str], accepted: Collection[str]
    ) -> None:
        host, stopping = self._host, [each.machine for each in moves.unmoved]
        for machine in self._placement.running_on(host):
            earlier = self._placement.earlier_drains(machine, host)
            self._datacenter.set_drains(machine, [*earlier, host])
        for migration in moves.migrations:
            self._migrate(migration)
        already_off = names(self._placement.drained_from(host)) - self._placement.running
        planned_stop.announce_drain(self._access, host, already_off | names(stopping))
        # All at once, so that no pod moves to a node that is about to stop.
        if not health.api_error and (nodes := [m for m in stopping if m.role != "helper"]):
            self._power.follow(protocol.CORDON, nodes, 0)
        for machine in stopping:
            self._shut_down(machine, is_evicted=machine.name in evicted, accepted=accepted)
        if left := self._locate().running_on(host):
            raise UserError(
                f"{host} runs {listed(names(left))} again\n  see whether HA or a person did that"
            )

    def _shut_down(self, machine: Machine, *, is_evicted: bool, accepted: Collection[str]) -> None:
        if is_evicted:
            with self._out_of_load_balancer_if_spare(machine):
                timeout = self._plan.settings.cluster.drain_timeout
                self._power.follow(protocol.DRAIN, [machine], timeout)
        if machine.role != "worker":  # migrations and drains are slow, and a peer may have failed
            health = self._health({machine.name})
            costs = hosts_costs.of_machines(self._plan, health, {machine.name})
            _refuse_unless_accepted(costs, accepted, [f"Stopping before {machine.name}."])
        if machine.role == "helper":
            traffic.fail_over(self._access, machine)
            self._power.shut_down([machine])
        else:
            with traffic.out_of_load_balancer(self._access, machine):
                self._power.shut_down([machine])

    def _health(self, stopping: Set[str]) -> Health:
        if not stopping:
            return Health()
        has_nfs = self._plan.settings.finish.nfs
        try:
            observed = self._observe()
        except Unreachable as error:
            down = names(self._plan.vms) - self._placement.running | names(self._plan.helpers)
            return Health(frozenset(down), str(error).partition("\n")[0], uses_nfs=has_nfs)
        health = Health(self._down(observed), observed.cluster.error, uses_nfs=has_nfs)
        if health.api_error:
            return health
        gone = protocol.NodesRequest(lab=self._lab, nodes=sorted(stopping | health.down))
        with self._access.shell() as shell:
            lab = protocol.LabRequest(lab=self._lab)
            return replace(
                health,
                etcd_problem=observed.cluster.operators.get("etcd", "missing"),
                uses_nfs=has_nfs and shell.call(protocol.VOLUMES, lab)["are_in_use"],
                pvcs=shell.call(protocol.NODE_VOLUMES, gone)["claims"],
            )

    def _evictable(self, health: Health, stopping: Set[str]) -> set[str]:
        return (
            set() if health.api_error else hosts_plan.evictable(self._plan, stopping, health.down)
        )

    def _notes(self) -> Iterator[str]:
        host = self._host
        if drained := self._placement.drained_hosts - {host}:
            yield f"note: also drained, and not resumed: {listed(drained)}"
        if others := self._datacenter.other_guests(host):
            yield f"note: other guests run on {host}, and are left alone: {listed(others)}"
        if len(self._answers) > 1 and self._datacenter.endpoint_host() == host:
            yield f"note: {host} answers for proxmox.endpoint, which may be down while it reboots"

    @contextmanager
    def _advice_on_failure(self) -> Iterator[None]:
        try:
            yield
        except UserError as error:
            raise UserError(
                f"{error}\n{self._host} is not safe to reboot yet. Run this command again, with "
                f"--no-migrate if a migration fails, or undo it: okd-infra resume-host {self._host}"
            ) from None


def _refuse_unless_accepted(
    costs: Sequence[Cost], accepted: Collection[str], heading: Sequence[str]
) -> None:
    if refused := [cost for cost in costs if cost.name not in accepted]:
        options = shlex.join(word for cost in refused for word in ("--accept", cost.name))
        lines = [f"  {cost.name}: {cost.message}" for cost in refused]
        advice = f"To go on regardless, add: {options}"
        raise UserError("\n".join([*heading, "The drain would cost:", *lines, advice]))


class Resume(_HostOperation):
    def run(self, *, migrates: bool) -> None:
        host, placement = self._host, self._placement
        machines = placement.drained_from(host)
        self._refuse_if_too_early(machines, migrates=migrates)
        if not machines:
            self._consent.announce([f"No VM is marked as drained from {host}."])
            return
        self._power.refuse_locked(machines)
        away = [m for m in machines if migrates and placement.hosts[m.name] != host]
        mobility = {machine.name: self._datacenter.mobility(machine) for machine in away}
        free = self._datacenter.capacities().get(host, Capacity())
        moves = hosts_plan.returning(placement, host, mobility, free)
        nodes = [m for m in machines if m.role in ("control-plane", "worker")]
        self._confirm(machines, nodes, moves)

        self._start(machines)
        timeout = self._plan.settings.cluster.install_timeout
        traffic.readmit_all(self._access)
        if nodes:
            self._power.follow(protocol.UNCORDON, nodes, timeout)
        for migration in moves.migrations:
            self._migrate(migration)
        planned_stop.announce_drain(self._access, host, ())
        unmoved = [each.machine for each in moves.unmoved]
        for machine in (machine for machine in machines if machine not in unmoved):
            self._datacenter.set_drains(machine, placement.earlier_drains(machine, host))
        if unmoved:
            raise UserError(
                f"the rest is back, but {listed(names(unmoved))} cannot migrate, as shown above\n"
                "  fix that and run this command again, or add --no-migrate to leave it there"
            )
        if nodes:
            self._await_health(timeout)
        print(f"{host} is resumed.")

    def _refuse_if_too_early(self, machines: Sequence[Machine], *, migrates: bool) -> None:
        host = self._host
        if migrates and not self._answers.get(host):
            raise UserError(
                f"{host} does not answer\n"
                "  wait for it; to leave the migrated VMs where they are, add --no-migrate"
            )
        for machine in machines:
            if (later := self._placement.drains[machine.name][-1]) != host:
                raise UserError(
                    f"{machine.name} was drained again, from {later}\n"
                    f"  first run: okd-infra resume-host {later}"
                )

    def _confirm(self, machines: Sequence[Machine], nodes: Sequence[Machine], moves: Moves) -> None:
        changes = []
        if off := names(machines) - self._placement.running:
            changes.append(f"This starts {listed(off)}.")
        if nodes:
            changes.append(f"This uncordons {listed(names(nodes))}, if okd-infra has cordoned it.")
        changes += map(str, moves.migrations)
        changes += [f"{each.machine.name} cannot migrate: {each.reason}." for each in moves.unmoved]
        changes += hosts_plan.describe_fixes(moves)
        changes.append(f"This ends the drain of {self._host}.")
        if moves.migrations:
            self._consent.ask(changes)
        else:
            self._consent.announce(changes)

    def _start(self, machines: Sequence[Machine]) -> None:
        for helper in (machine for machine in machines if machine.role == "helper"):
            self._power.boot_helper(helper)
        self._consent.recheck()  # a helper that was off could not be locked until now
        self._power.boot([m for m in machines if m in self._plan.api_servers])
        self._power.boot([m for m in machines if m in self._plan.workers])
        self._datacenter.await_tasks(print)  # HA may start a VM on another host

    def _await_health(self, timeout: int) -> None:
        """Waits until the next host may be drained, unless other nodes are down anyway."""
        nodes = self._plan.control_plane + self._plan.workers
        if absent := self._down(self._observe()) & names(nodes):
            print(f"note: still down or drained: {listed(absent)}")
        else:
            self._power.follow(protocol.REJOIN, nodes, timeout)
