"""The pre-delete hooks that belong to no hypervisor. Each runs with the request that was saved."""

import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from okd_infra import hypervisors
from okd_infra.errors import UserError
from okd_infra.hypervisors import isos
from okd_infra.onhelper import protocol
from okd_infra.remote import ssh
from okd_infra.remote.access import IF_STALE, Access

Request = Mapping[str, Any]


def drain_node(request: Request) -> None:
    """Drains a worker whose VM is about to be deleted, and refuses for a control-plane node."""
    node = request["retire"]
    disks = hypervisors.for_request(request).data_disks(request)
    try:
        with ssh.unpacked(request) as shell:
            shell.call(protocol.PRE_DELETE, protocol.Deletion(node=node, disks=disks or []))
    except UserError as error:
        if disks is None:
            return  # the VM is gone, and after a reinstall the saved login may not even work
        if not isinstance(error, ssh.Unreachable | ssh.UnknownHost):
            raise
        message = f"{node['name']} stays, as it cannot be drained: {error}"
        raise UserError(f"{message}\n  {IF_STALE}") from None


def fail_over(request: Request) -> None:
    """Moves the shared address to the other helper. One that is unreachable has lost it already."""
    with suppress(UserError), ssh.unpacked(request) as shell:
        shell.call(protocol.FAIL_OVER, request["address"])


def remove_addons(request: Request) -> None:
    """Holds the update until the cluster has lost its last add-on, certificate and login."""
    # If the helper is new, CONVERGE has waited for the cluster and removed them.
    with suppress(ssh.UnknownHost), ssh.unpacked(request) as shell:
        shell.run(["true"])
        shell.follow(protocol.REMOVE_ADDONS, request["removal"])


def remove_isos(request: Request) -> None:
    """Deletes the ISOs that an unfinished install has left on the hypervisor."""
    isos.remove(Access.unpacked(request["access"], {}), owner_id=request["argument"])


def clean_existing_helper(request: Request) -> None:
    """Takes okd-infra off a machine of the user's. One that is dead must not block a destroy."""
    access = Access.unpacked(request["access"], request["host_keys"])
    address, owner = request["argument"]["address"], request["argument"]["owner"]
    try:
        with access.shell(access.helper_at(address)) as shell:
            shell.call(protocol.REMOVE, owner)
    except UserError as error:
        print(f"okd-infra's files stay on {address}: {error}", file=sys.stderr)
