"""Mocks for unit tests of programs that use okd-infra. They need no engine and reach no machine.

installed = testing.up(config)
retired = testing.up(config | {"bootstrap": False}, after=installed)
assert "okd-bootstrap" not in retired.vms
"""

import json
import logging
from collections.abc import Callable, Collection, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import pulumi

from okd_infra.components import Cluster
from okd_infra.config.keys import new_private_key
from okd_infra.config.stackfile import read_stack_file
from okd_infra.engine import internals
from okd_infra.testing.providers import Providers
from okd_infra.testing.update import Resource, Update, Vm

__all__ = ["Resource", "Update", "Vm", "attempt", "stack_file", "up"]


def stack_file(path: Path | str) -> dict[str, Any]:
    """The config in a stack file, with placeholders for its encrypted secrets."""
    return {**read_stack_file(Path(path)).values, **_placeholder_secrets()}


def _whole_cluster() -> None:
    Cluster("cluster").export()


def up(
    config: Mapping[str, Any], program: Callable[[], object] = _whole_cluster, **options: Any
) -> Update:
    """Runs an update like `attempt`, but raises the error if the program fails."""
    update = attempt(config, program, **options)
    if update.error:
        raise update.error
    return update


def attempt(
    config: Mapping[str, Any],
    program: Callable[[], object] = _whole_cluster,
    *,
    after: Update | None = None,
    preview: bool = False,
    replace: Collection[str] = (),
    mocks: pulumi.runtime.Mocks | None = None,
) -> Update:
    """Runs `program` as `pulumi up` would, on a lab in which every step succeeds.

    `config` has the keys of a stack file, where ours need no namespace. The stack is new, or as the
    update `after` has left it. `replace` names the Proxmox VM resources to create again, and
    `mocks` handles the resources of other packages.
    """
    update = Update()
    logger = logging.Logger("pulumi", logging.INFO)
    logger.addHandler(_Messages(update))
    values = {
        key if ":" in key else f"okd-infra:{key}": value
        for key, value in {**_placeholder_secrets(), **config}.items()
    }
    try:
        internals.run_with_mocks(
            program,
            {key: v if isinstance(v, str) else json.dumps(v) for key, v in values.items()},
            Providers(update, after or Update(), replace, mocks),
            preview=preview,
            logger=logger,
            on_resource=update.add_resource,
            on_outputs=update.add_outputs,
        )
    except Exception as error:
        update.error = error
    return update


@cache
def _placeholder_secrets() -> dict[str, str]:
    return {
        "proxmoxToken": "test@pve!mocks=00000000-0000-0000-0000-000000000000",
        "sshPrivateKey": new_private_key(),
        "pullSecret": '{"auths": {"quay.io": {"auth": "dGVzdDptb2Nrcw=="}}}',
    }


class _Messages(logging.Handler):
    def __init__(self, update: Update) -> None:
        super().__init__()
        self._update = update

    def emit(self, record: logging.LogRecord) -> None:
        is_warning = record.levelno >= logging.WARNING
        (self._update.warnings if is_warning else self._update.messages).append(record.getMessage())
