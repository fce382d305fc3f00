"""Puts a new sshPrivateKey on the nodes, or revokes the former ones. The workstation tests both."""

from __future__ import annotations

from ..cluster import kube, node_keys
from ..protocol import AUTHORIZE_KEY, AuthorizeKey


@AUTHORIZE_KEY.handled_by
def authorize_key(request: AuthorizeKey) -> None:
    api = kube.await_api(request["lab"])
    node_keys.authorize(api, revokes_former=request["revokes_former"])
    if request["revokes_former"]:
        node_keys.refuse_other_grants(api)
