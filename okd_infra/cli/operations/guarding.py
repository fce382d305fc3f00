"""What stands around every verb that changes something: the lock, the owner and a fit state."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from typing import Literal

from okd_infra.cli.asking import Consent
from okd_infra.cli.deployment import Deployment
from okd_infra.cli.operations import owner, repair
from okd_infra.cli.stack_state import ClusterState
from okd_infra.engine.state_file import Repair, StateFile
from okd_infra.errors import UserError
from okd_infra.live import operation_lock

Operation = tuple[Deployment, Consent]
When = Literal["always", "if interrupted", "never"]


@contextmanager
def alone(verb: str, deployment: Deployment, consent: Consent) -> Iterator[Consent]:
    """Holds the operation lock. A dry run takes none, and so holds nobody up."""
    if consent.is_dry_run:
        yield consent
        return
    with operation_lock.held(deployment.access, verb) as lock:
        yield replace(consent, on_granted=lock.recheck, recheck=lock.recheck)


@contextmanager
def operation(
    verb: str, deployment: Deployment, consent: Consent, *, settles: When = "always"
) -> Iterator[Operation]:
    """For a verb that acts on the stack's own lab. Use the deployment and consent that it yields.

    To settle the state is to refuse while `pulumi up` runs, and to clear up after a killed one.
    """
    deployment.reached()
    with alone(verb, deployment, consent) as consent:
        # The operation before this one may have ended after the state was read.
        state, deployment = StateFile.read(deployment.name), deployment.reopened()
        owner.refuse_anothers(deployment, state)
        for note in deployment.notes:
            print(note, file=sys.stderr)
        if settles == "always" or (settles == "if interrupted" and state.pending):
            deployment, consent = _settled(deployment, state, consent)
        yield deployment, consent


@contextmanager
def adoption(open_anew: Callable[[], Deployment], consent: Consent) -> Iterator[Operation]:
    """Likewise, for the one verb that acts on another stack's lab."""
    deployment = open_anew()
    with alone("adopt", deployment, consent) as consent:
        state = StateFile.read(deployment.name)
        yield _settled(open_anew(), state, consent)
        owner.note_adoption(open_anew())


def _settled(deployment: Deployment, state: StateFile, consent: Consent) -> Operation:
    """The deployment as it is once a killed update is settled. That happens upon consent."""
    repairs = repair.of_state(state, deployment.access) if state.pending else []
    if any(each.deletes_vm for each in repairs):
        raise UserError("a killed update has left a VM behind\n  run okd-infra repair first")
    if repairs:
        print("An update is running, or was killed. If it was killed, this will first:")
        print("\n".join(f"  {each.planned}" for each in repairs))
        cluster = deployment.state.component if deployment.state.urn else None
        as_repaired = ClusterState.within({"resources": state.resources}, cluster)
        deployment = replace(deployment, state=as_repaired, is_interrupted=False)
    return deployment, replace(consent, on_granted=_saving(state, repairs, consent))


def _saving(state: StateFile, repairs: list[Repair], consent: Consent) -> Callable[[], None]:
    @cache  # a verb may speak more than once
    def save() -> None:
        consent.recheck()
        repair.apply(state, repairs)

    return save
