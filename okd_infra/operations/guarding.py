"""The checks around every command that changes something: its lock, the owner and the state."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from typing import Literal

from okd_infra.engine.state_file import refuse_if_changed
from okd_infra.errors import UserError
from okd_infra.operations import owner, pulumi_up, repair
from okd_infra.operations.consent import Consent
from okd_infra.operations.deployment import Deployment
from okd_infra.remote import operation_lock

Operation = tuple[Deployment, Consent]
IfInterrupted = Literal["repair", "refuse", "ignore"]


@contextmanager
def locked(command: str, deployment: Deployment, consent: Consent) -> Iterator[Consent]:
    """Holds the operation lock. A dry run takes no lock, so it blocks nobody."""
    if consent.is_dry_run:
        yield consent
        return
    with operation_lock.held(deployment.access, command) as lock:
        yield replace(consent, on_granted=lock.recheck, recheck=lock.recheck)


@contextmanager
def operation(
    command: str, deployment: Deployment, consent: Consent, if_interrupted: IfInterrupted = "repair"
) -> Iterator[Operation]:
    """Guards a command that acts on the stack's own lab. Use the values that it yields.

    `if_interrupted` says what to do about an update that is running or was killed. A command that
    runs Pulumi itself needs "repair". One that only must not act during an update needs "refuse".
    """
    deployment.require_helper()
    with locked(command, deployment, consent) as consent:
        deployment = deployment.reopened()  # another operation may have ended since it was read
        owner.refuse_if_other_owner(deployment)
        deployment.print_notes()
        if if_interrupted == "repair":
            deployment, consent = _ready_to_update(deployment, deployment.reopened, consent)
        elif if_interrupted == "refuse" and deployment.is_interrupted:
            raise UserError(
                "an update is running, or was killed, so nothing was changed\n"
                "  wait for it to end; if it was killed, run okd-infra repair"
            )
        yield deployment, consent


@contextmanager
def adoption(reopen: Callable[[], Deployment], consent: Consent) -> Iterator[Operation]:
    """Guards `adopt`, the one command that acts on another stack's lab."""
    with locked("adopt", reopen(), consent) as consent:
        yield _ready_to_update(reopen(), reopen, consent)
        owner.record_adoption(reopen())


def _ready_to_update(
    deployment: Deployment, reopen: Callable[[], Deployment], consent: Consent
) -> Operation:
    """Offers a repair if the state needs one. The new Consent also checks that no update runs."""
    if repair.offer(deployment, consent):
        deployment = reopen()

    @cache  # a command may announce changes more than once
    def check() -> None:
        consent.recheck()
        refuse_if_changed(deployment.name, deployment.exported_state)
        pulumi_up.refuse_if_running(deployment)

    return deployment, replace(consent, on_granted=check)
