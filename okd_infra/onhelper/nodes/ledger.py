"""Stores, in the cluster, which keys, logins, CAs, mirrors and objects are ours.

So a new helper finds it, and a restore takes it back in time together with what it describes.
Later versions must be able to read it.
"""

from __future__ import annotations

import base64
import json
from dataclasses import asdict, dataclass, field
from typing import TypedDict

from ..cluster import kube
from ..host.system import Failure

_SECRETS, _NAME = "/api/v1/namespaces/kube-system/secrets", "okd-infra-node-settings"
_FORMAT = 1


class AppliedObject(TypedDict):
    digest: str  # of its manifest; empty until that is applied
    pools: list[str]
    is_ours: bool  # we or the install created it
    may_delete: bool


@dataclass
class Ledger:
    format: int = _FORMAT
    applied: dict[str, str] = field(default_factory=dict)  # each finished part's digest
    # The items of each part that we may have written. They are listed before they are written.
    owned: dict[str, list[str]] = field(default_factory=dict)
    objects: dict[str, AppliedObject] = field(default_factory=dict)
    is_rolling_out: bool = False  # the nodes may not have all that was written


def load(api: kube.Api) -> Ledger | None:
    if not (secret := api.find(f"{_SECRETS}/{_NAME}")):
        return None
    stored = json.loads(base64.b64decode(secret["data"]["ledger"]))
    if stored["format"] > _FORMAT:
        raise Failure("A newer okd-infra has applied the nodes' settings. Upgrade yours.")
    return Ledger(**stored)


def save(api: kube.Api, ledger: Ledger) -> None:
    data = {"ledger": base64.b64encode(json.dumps(asdict(ledger)).encode()).decode()}
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": _NAME}, "data": data}
    api.apply(_SECRETS, secret)
