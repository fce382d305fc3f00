"""Finds the VMs that have moved to another host, so that an update follows them."""

import pulumi

from okd_infra.config.models import Secrets
from okd_infra.engine import internals
from okd_infra.engine.state_file import exported
from okd_infra.errors import UserError
from okd_infra.plan import Plan
from okd_infra.remote.access import Access
from okd_infra.state import moves
from okd_infra.state.record import Record


def with_moves(record: Record, plan: Plan, secrets: Secrets) -> Record:
    """Returns the record with the hosts that the VMs are on now. Under mocks, nothing is asked."""
    if not internals.has_engine():
        return record
    datacenter = Access(plan, secrets.proxmox_token or "", "").hypervisor.datacenter()
    if not datacenter:
        return record
    resources = []
    try:
        hosts = datacenter.locations()
        # A VM may have moved, been refreshed and moved back. Only the state shows that.
        if hosts and moves.edits_vms(record, plan):
            resources = exported(internals.stack_name()).get("resources", [])
    except UserError:
        if pulumi.runtime.is_dry_run():
            return record  # the ownership check warns of a hypervisor that does not answer
        raise
    return moves.noted(record, plan, hosts, datacenter.saved_vms(resources))
