"""The checks around every command that changes something: its lock, the owner and the state."""

import sys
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
When = Literal["always", "if interrupted", "never"]


@contextmanager
def locked(verb: str, deployment: Deployment, consent: Consent) -> Iterator[Consent]:
    """Holds the operation lock. A dry run takes no lock, so it blocks nobody."""
    if consent.is_dry_run:
        yield consent
        return
    with operation_lock.held(deployment.access, verb) as lock:
        yield replace(consent, on_granted=lock.recheck, recheck=lock.recheck)


@contextmanager
def operation(
    verb: str, deployment: Deployment, consent: Consent, *, settles: When = "always"
) -> Iterator[Operation]:
    """Guards a command that acts on the stack's own lab. Use the values that it yields.

    `settles` says when the command needs Pulumi's state to be at rest: "always" if it runs Pulumi
    itself, and "if interrupted" if it only must not act in the middle of an update.
    """
    deployment.reached()
    with locked(verb, deployment, consent) as consent:
        deployment = deployment.reopened()  # another operation may have ended since it was read
        owner.refuse_anothers(deployment)
        for note in deployment.notes:
            print(note, file=sys.stderr)
        if settles == "always":
            deployment, consent = _ready_to_update(deployment, deployment.reopened, consent)
        elif settles == "if interrupted" and deployment.is_interrupted:
            raise UserError(
                "an update is running, or was killed, so nothing was changed\n"
                "  wait for it to end; if it was killed, run okd-infra repair"
            )
        yield deployment, consent


@contextmanager
def adoption(open_anew: Callable[[], Deployment], consent: Consent) -> Iterator[Operation]:
    """Guards `adopt`, the one command that acts on another stack's lab."""
    with locked("adopt", open_anew(), consent) as consent:
        yield _ready_to_update(open_anew(), open_anew, consent)
        owner.note_adoption(open_anew())


def _ready_to_update(
    deployment: Deployment, reopen: Callable[[], Deployment], consent: Consent
) -> Operation:
    """Offers a repair if the state needs one. The consent then also checks that no update runs."""
    if repair.offer(deployment, consent):
        deployment = reopen()

    @cache  # a command may announce changes more than once
    def check() -> None:
        consent.recheck()
        refuse_if_changed(deployment.name, deployment.exported_state)
        pulumi_up.refuse_if_running(deployment)

    return deployment, replace(consent, on_granted=check)
