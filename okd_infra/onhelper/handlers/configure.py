"""Runs the phase CONFIGURE, which sets a machine up as a helper, as one job on that machine."""

from __future__ import annotations

import importlib
from typing import Any

from ..protocol import (
    CONFIGURE,
    DRAIN_REMOVED,
    FILES,
    SETUP,
    STORE_CREDENTIALS,
    Configure,
    Request,
    Rpc,
)
from ..tasks import Task
from . import journal


@CONFIGURE.handled_by
def configure(request: Configure) -> None:
    journal.of_phase("configure").run(tasks(request))


def tasks(request: Configure) -> list[Task]:
    def task(name: str, rpc: Rpc[Request, Any], arguments: Request) -> Task:
        return Task(name, lambda: _handle(rpc, arguments), inputs=[arguments, request["attempt"]])

    result = [task("installing packages", SETUP, request["packages"])]
    if credentials := request["credentials"]:
        result.append(task("checking the cluster's credentials", STORE_CREDENTIALS, credentials))
    if drains := request["drains"]:
        # Before the files, so that DNS and HAProxy still serve the nodes that are drained.
        result.append(task("draining workers that leave", DRAIN_REMOVED, drains))
    result.append(task("applying the HAProxy and DNS files", FILES, request["files"]))
    return result


def _handle(rpc: Rpc[Request, Any], request: Request) -> None:
    # The import is late, because the module may need a library that the first task installs.
    importlib.invalidate_caches()
    importlib.import_module(f".{rpc.module}", __package__)
    rpc.handler(request)
