"""Stores the stack's keys and the cluster's credentials on the helper.

It also refuses settings that cannot change once nodes have booted.
"""

from __future__ import annotations

from .. import paths
from ..boot import offers
from ..host import state
from ..host.system import Failure, say, write_json
from ..protocol import READ_CREDENTIALS, STORE_CREDENTIALS, ClusterCredentials, StoreCredentials


@STORE_CREDENTIALS.handled_by
def store_credentials(request: StoreCredentials) -> None:
    saved = state.load()
    if identity := request["identity"]:
        _restore(identity, request["finished"])
    # Until the first update has ended, the stack has no record, so the helper checks these edits.
    before, current = saved.frozen, request["frozen"]
    edits = [
        f"  {setting} was {before[setting]}, and is now {current[setting]}"
        for setting in sorted(before.keys() & current.keys())
        if before[setting] != current[setting]
    ]
    if edits and offers.has_begun():
        advice = "Revert these changes, or start over with okd-infra reinstall."
        if saved.owner not in ("", request["owner"]):
            advice = f"This helper serves the stack {saved.owner}. Choose another helper.ip."
        raise Failure("\n".join(["Nodes have booted with other settings:", *edits, advice]))
    # The caller owns this lab's VMs, or no step would run. A different owner is a renamed stack.
    with state.changing() as saved:
        saved.owner = request["owner"]
    write_json(paths.KEYS, request["keys"])


def _restore(identity: ClusterCredentials, finished: dict[str, str]) -> None:
    with state.changing() as saved:
        if not saved.identity:
            say("this helper is new to an installed cluster: restoring its credentials")
            saved.identity, saved.members = identity, None
            saved.has_begun = saved.is_bootstrapped = saved.is_installed = True
            # Redo both steps: the NFS folders were on the old disk, and logins must be verified.
            saved.finished = {**finished, "nfs": "unknown", "admins": "unknown"}
            if "backup" in finished:  # the backup key was on the old disk too
                saved.finished["backup"] = "unknown"
        elif saved.identity["token"] != identity["token"]:
            raise Failure("This helper serves another cluster. Choose another helper.ip.")


@READ_CREDENTIALS.handled_by
def read_credentials(_: None) -> ClusterCredentials:
    return state.credentials()
