"""Collects what the helper's alerts depend on. It runs often, so it asks less than `status`."""

from __future__ import annotations

import time
from contextlib import suppress

from ..boot import offers
from ..protocol import Lab, Observation
from . import backups, kube, leases, observation, served, version

_FRESH_LEASE_SECONDS = 15  # a kubelet renews its lease every 10 s


def add_to(observed: Observation, api: kube.Api, lab: Lab) -> None:
    observed.cluster = observation.view(api, lab)[0]
    observed.last_backup = backups.newest()
    alive: set[str] = set()
    if not observed.cluster.error:
        with suppress(kube.ApiError):
            alive = _with_fresh_lease(api, lab)
            age, signer = time.time() - version.installed_at(api), version.signer_expiry(api)
            observed.age, observed.expiries = age, served.expiries(lab)
            if signer:
                observed.expiries[version.SIGNER] = signer
    # Only the doubtful nodes are probed, because sshd logs every connection.
    doubtful = [node["ip"] for node in lab["nodes"] if node["name"] not in alive]
    observed.answering = [
        *(node["ip"] for node in lab["nodes"] if node["name"] in alive),
        *offers.answering(doubtful),
    ]


def _with_fresh_lease(api: kube.Api, lab: Lab) -> set[str]:
    return {
        name
        for name, lease in leases.by_node(api, lab).items()
        if "renewTime" in lease
        and abs(time.time() - kube.seconds(lease["renewTime"])) < _FRESH_LEASE_SECONDS
    }
