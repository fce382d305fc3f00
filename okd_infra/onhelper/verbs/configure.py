"""The phase CONFIGURE, which makes a machine serve as a helper. It runs there as one job."""

from __future__ import annotations

import importlib
from typing import Any

from ..protocol import CONFIGURE, FILES, RECALL, SETUP, VACATE, Configure, Request, Verb
from ..tasks import Task
from . import journal


@CONFIGURE.handled_by
def configure(request: Configure) -> None:
    journal.of_phase("configure").run(tasks(request))


def tasks(request: Configure) -> list[Task]:
    def task(name: str, verb: Verb[Request, Any], given: Request) -> Task:
        return Task(name, lambda: _handle(verb, given), inputs=[given, request["attempt"]])

    found = [task("installing packages", SETUP, request["packages"])]
    if credentials := request["credentials"]:
        found.append(task("checking the cluster's credentials", RECALL, credentials))
    if drains := request["drains"]:
        # Before the files, so that DNS and HAProxy still serve the nodes that are drained.
        found.append(task("draining workers that leave", VACATE, drains))
    found.append(task("applying the HAProxy and DNS files", FILES, request["files"]))
    return found


def _handle(verb: Verb[Request, Any], request: Request) -> None:
    # Only now, because the module may need a library that the first task has just installed.
    importlib.invalidate_caches()
    importlib.import_module(f".{verb.module}", __package__)
    verb.handler(request)
