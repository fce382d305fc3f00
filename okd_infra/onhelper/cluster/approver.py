"""Approves the CSRs of planned nodes as they appear."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from ..host.system import say
from ..protocol import Lab
from . import csr, health, kube, owned_nodes

_POLL_SECONDS = 0.5
_NEXT_REQUEST_SECONDS = 3


@contextmanager
def approving(api: kube.Api, lab: Lab) -> Iterator[None]:
    """Approves CSRs in a background thread for as long as the block runs."""
    is_over = threading.Event()

    def poll() -> None:
        while not is_over.wait(_POLL_SECONDS):
            with suppress(kube.ApiError):  # the API is often down during an install
                for request in api.items(csr.CSRS):
                    if not is_over.is_set():
                        _approve_if_valid(api, lab, request)

    threading.Thread(target=poll, daemon=True).start()
    try:
        yield
    finally:
        is_over.set()


def approve_pending(api: kube.Api, lab: Lab) -> None:
    """Approves the pending CSRs. A node's serving CSR follows its client CSR, so this repeats."""
    while True:
        approved = [_approve_if_valid(api, lab, request) for request in api.items(csr.CSRS)]
        if not any(approved):
            return
        time.sleep(_NEXT_REQUEST_SECONDS)


def _approve_if_valid(api: kube.Api, lab: Lab, request: Any) -> bool:
    if not csr.is_pending(request) or csr.review(request, lab, ready=()).objection:
        return False
    verdict = csr.review(request, lab, health.ready(owned_nodes.by_name(api, lab)))
    if verdict.objection:
        return False
    approval = {"type": "Approved", "status": "True", "reason": "PlannedNode"}
    request["status"] = {"conditions": [approval | {"message": "Approved by okd-infra."}]}
    api.call("PUT", f"{csr.CSRS}/{request['metadata']['name']}/approval", request)
    kind = "client" if request["spec"]["signerName"] == csr.CLIENT else "serving"
    say(f"approved the {kind} certificate of {verdict.node}")
    return True
