"""Adds the public CAs to cluster.trustBundle for programs that would trust only the bundle.

The OAuth server and Argo CD both do, so they would refuse a server with a public certificate.
"""

from __future__ import annotations

from typing import Any

from ..boot import public_roots
from ..protocol import GIT_TRUST, LOGIN_TRUST, Addon


def with_public_roots(addon: Addon) -> Addon:
    return {**addon, "objects": [_with_public_roots(each) for each in addon["objects"]]}


def _with_public_roots(wanted: Any) -> Any:
    if wanted["kind"] != "ConfigMap" or wanted["metadata"]["name"] not in (LOGIN_TRUST, GIT_TRUST):
        return wanted
    data = {key: public_roots.joined_with(bundle) for key, bundle in wanted["data"].items()}
    return wanted | {"data": data}
