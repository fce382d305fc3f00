"""Reads and writes OpenShift's users and groups.

Permissions are bound to a user name, and the first login with that name gets it, from any identity
provider. So a name is reserved for its owner before it gets a permission.
"""

from __future__ import annotations

import re
from typing import Any
from urllib.parse import quote

from . import kube

API_VERSION = "user.openshift.io/v1"
USERS, GROUPS = f"/apis/{API_VERSION}/users", f"/apis/{API_VERSION}/groups"
IDENTITIES = f"/apis/{API_VERSION}/identities"
RESERVED = "okd-infra/reserved"  # a label of the users that we made


def is_valid(name: str) -> bool:
    return not re.search("[/%:]", name) and name not in ("", ".", "..", "~")


def by_name(api: kube.Api, collection: str) -> dict[str, Any]:
    return {each["metadata"]["name"]: each for each in api.items(collection)}


def path(collection: str, name: str) -> str:
    return f"{collection}/{quote(name, safe='')}"


def providers_of(user: Any) -> set[str]:
    return {identity.partition(":")[0] for identity in (user or {}).get("identities") or ()}


def reserve(api: kube.Api, name: str, identity: str, existing: Any) -> None:
    """Reserves a user name for one identity. The OAuth server then gives it to no other."""
    user = existing or {"metadata": {"name": name, "labels": {RESERVED: ""}}}
    _save(api, USERS, user | {"kind": "User", "identities": [identity]})


def save_group(api: kube.Api, group: Any) -> None:
    _save(api, GROUPS, group | {"kind": "Group"})


def _save(api: kube.Api, collection: str, wanted: Any) -> None:
    """Creates or updates an object. Fails if a login has changed it since it was read."""
    body, metadata = wanted | {"apiVersion": API_VERSION}, wanted["metadata"]
    if "uid" in metadata:
        api.call("PUT", path(collection, metadata["name"]), body)
    else:
        api.call("POST", collection, body)
