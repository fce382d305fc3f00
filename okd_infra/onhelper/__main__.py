"""Runs one RPC: `python3 onhelper NAME` reads a JSON request, and prints a JSON result."""

from __future__ import annotations

import errno
import importlib
import json
import os
import sys
from typing import Any

from . import paths
from .host import jobs
from .host.system import Failure, write_json
from .protocol import RPCS, Request, Rpc


def main() -> None:
    os.umask(0o022)
    if not (rpc := RPCS.get(sys.argv[1] if len(sys.argv) > 1 else "")):
        sys.exit(f"The helper's program takes one of these calls: {', '.join(RPCS)}.")
    job = jobs.Job(rpc)
    if sys.argv[2:] == [jobs.INSIDE_UNIT]:
        write_json(job.outcome, _handle(rpc, job.take_request()))
        return
    request = json.load(sys.stdin)
    outcome = job.run_to_end(request) if rpc.is_job else _handle(rpc, request)
    if "failure" in outcome:
        sys.exit(outcome["failure"])
    json.dump(outcome["result"], sys.stdout, default=vars)


def _handle(rpc: Rpc[Request, Any], request: Request) -> dict[str, Any]:
    try:
        importlib.import_module(f".handlers.{rpc.module}", __package__)
        paths.HOME.mkdir(mode=0o700, exist_ok=True)
        return {"result": rpc.handler(request) or {}}
    except ModuleNotFoundError as error:  # an update delivers the program before its packages
        return {"failure": f"The helper lacks the Python library {error.name}. Run pulumi up."}
    except (Failure, OSError) as error:
        text = str(error)
        if os.strerror(errno.ENOSPC) in text:
            text += "\nThe helper's disk is full. Free some of it, or raise helper.disk."
        return {"failure": f"The helper's step '{rpc.name}' failed: {text}"}


if __name__ == "__main__":
    main()
