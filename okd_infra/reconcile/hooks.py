"""The pre-delete hooks that belong to no hypervisor. Each runs with the request that was saved."""

import sys
from contextlib import suppress

from okd_infra import hypervisors
from okd_infra.errors import UserError
from okd_infra.hypervisors import isos
from okd_infra.hypervisors.base import Request
from okd_infra.onhelper import protocol
from okd_infra.remote import ssh
from okd_infra.remote.access import IF_STALE, Access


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
    """Moves the shared address to the other helper. An unreachable helper has already lost it."""
    with suppress(UserError), ssh.unpacked(request) as shell:
        shell.call(protocol.FAIL_OVER, request["address"])


def remove_addons(request: Request) -> None:
    """Waits until the cluster's last add-on, certificate and login have been removed."""
    # If the helper is new, CONVERGE has waited for the cluster and removed them.
    with suppress(ssh.UnknownHost), ssh.unpacked(request) as shell:
        shell.run(["true"])
        shell.follow(protocol.REMOVE_ADDONS, request["removal"])


def remove_isos(request: Request) -> None:
    """Deletes the ISOs that an unfinished install has left on the hypervisor."""
    isos.remove(Access.unpacked(request["access"], {}), owner_id=request["argument"])


def clean_existing_helper(request: Request) -> None:
    """Removes okd-infra from the user's own machine. A dead machine must not block a destroy."""
    access = Access.unpacked(request["access"], request["host_keys"])
    address, owner = request["argument"]["address"], request["argument"]["owner"]
    try:
        with access.shell(access.helper_at(address)) as shell:
            shell.call(protocol.REMOVE, owner)
    except UserError as error:
        print(f"okd-infra's files stay on {address}: {error}", file=sys.stderr)
