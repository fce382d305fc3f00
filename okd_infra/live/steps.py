"""Runs one step of an update on the workstation: `python -m okd_infra.live.steps NAME`.

A step reads JSON on standard input and prints JSON. Pulumi's state holds this module's path and
each step's name and input, and a destroy runs them as they were saved. So later releases must keep
accepting the name and input of every step that runs on a delete.
"""

import json
import sys
from typing import Any

from okd_infra import hypervisors
from okd_infra.engine import backend_lock
from okd_infra.engine.last_result import last_result
from okd_infra.errors import UserError
from okd_infra.reconcile import checks, converge, hooks, prepare, status_line
from okd_infra.remote import backup_guard


def run(name: str, request: Any) -> object:
    match name:
        case "check-hosts":
            return checks.check_hosts(request)
        case "contact":
            return checks.contact(request)
        case "check-helper":
            return checks.check_helper(request)
        case "prepare":
            with status_line.shown(name):
                return prepare.run(request["session"], request["phase"])
        case "converge":
            with status_line.shown(name):
                return converge.run(request["session"], request["phase"])
        case "resize":
            return hypervisors.for_request(request).resize(request, last_result())
        case "retire-node":
            hooks.drain_node(request)
        case "hand-over":
            hooks.fail_over(request)
        case "remove-extras":
            hooks.remove_addons(request)
        case "remove-isos":
            hooks.remove_isos(request)
        case "leave-helper":
            hooks.clean_existing_helper(request)
        case "guard-backups":
            backup_guard.guard_backups(request)
        case _:
            return hypervisors.for_request(request).steps()[name](request)
    return {}


def main() -> None:
    backend_lock.note_engine()  # a destroy runs no program that could do this
    try:
        json.dump(run(sys.argv[1], json.load(sys.stdin)), sys.stdout, separators=(",", ":"))
    except (UserError, OSError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
