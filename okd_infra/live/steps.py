"""The steps of an update that run on the workstation: `python -m okd_infra.live.steps NAME`.

Each reads JSON on standard input and prints JSON. Pulumi's state holds their names and inputs,
and a destroy runs them as they were saved, so later releases must go on accepting both.
"""

import json
import sys
from typing import Any

from okd_infra import collector
from okd_infra.errors import UserError


def run(name: str, request: Any) -> object:
    # A destroy starts one guard for each VM, and these need not import the settings' models.
    if "access" in request:
        from okd_infra import workstation

        return workstation.run(name, request)
    if name == "guard-backups":
        from okd_infra.live import backup_guard

        return backup_guard.guard_backups(request)
    from okd_infra.live import cards, farewells, key_rotation, seats

    if step := (cards.STEPS | farewells.STEPS | key_rotation.STEPS | seats.STEPS).get(name):
        return step(request)
    from okd_infra import hypervisors

    return hypervisors.run_step(name, request)


def main() -> None:
    collector.relax()
    try:
        json.dump(run(sys.argv[1], json.load(sys.stdin)), sys.stdout)
    except (UserError, OSError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
