"""Keeps the cluster's groups in sync with the LDAP and OIDC providers that they came from."""

from __future__ import annotations

import copy
import re
from collections.abc import Collection
from typing import Any
from urllib.parse import urlsplit

from ..cluster import kube, users
from ..host.system import Failure, say
from ..protocol import LDAP_PROVIDER, OIDC_PROVIDER
from .directory import Groups

_COPIED = "okd-infra/ldap-group"  # a label
_HOST, _SERVER, _UID = (f"openshift.io/ldap.{key}" for key in ("host", "url", "uid"))
# The OAuth server's annotations: it created the group, and it adds a provider's users at login.
_GENERATED, _FILLED_BY = "oauth.openshift.io/generated", "oauth.openshift.io/idp."


def adopt(api: kube.Api, urls: Collection[str]) -> None:
    """Labels as ours the groups that 0.2.0 copied from these servers, which had no such label."""
    servers = set(map(_server, urls))
    for name, group in users.by_name(api, users.GROUPS).items():
        origin = _annotations(group)
        if not _is_copied(group) and origin.get(_SERVER) in servers and origin.get(_UID) == name:
            group["metadata"].setdefault("labels", {})[_COPIED] = ""
            users.save_group(api, group)


def copy_from_ldap(
    api: kube.Api, listed: Groups, url: str, admin_group: str | None, *, is_only_provider: bool
) -> None:
    """Creates or updates the `listed` groups, and removes the other groups that we copied."""
    existing, known = users.by_name(api, users.GROUPS), users.by_name(api, users.USERS)
    wanted = {
        name: {user: identity for user, identity in members.items() if users.is_valid(user)}
        for name, members in listed.items()
        if _may_set_members(name, existing.get(name), admin_group)
    }
    identities = {user: members[user] for members in wanted.values() for user in members}
    user_providers = {name: users.providers_of(known.get(name)) for name in identities}
    taken = {name for name, each in user_providers.items() if each and LDAP_PROVIDER not in each}
    unused = _unused_reservations(api, known)
    if not is_only_provider:
        for name in sorted(identities.keys() - taken):
            current = known.get(name, {}).get("identities")
            if not current or (name in unused and current != [identities[name]]):
                users.reserve(api, name, identities[name], known.get(name))
    for name in sorted(wanted.keys() | {name for name in existing if _is_copied(existing[name])}):
        group = copy.deepcopy(existing.get(name)) or {"metadata": {"name": name}}
        members = _members_by_login(group, known)
        if name in wanted:
            members |= _allowed_members(group, wanted[name], taken)
        _set_origin(group, url if name in wanted else None)
        if name not in wanted and not members:
            _delete(api, name)
        elif (group := group | {"users": sorted(members)}) != _sorted(existing.get(name)):
            users.save_group(api, group)
    for name in sorted(unused - identities.keys()):
        api.delete(users.path(users.USERS, name))


def remove_oidc_members(api: kube.Api) -> None:
    """Removes OIDC users from their groups, which the OAuth server does only at a login."""
    known = users.by_name(api, users.USERS)
    oidc_users = {name for name in known if users.providers_of(known[name]) == {OIDC_PROVIDER}}
    for name, group in users.by_name(api, users.GROUPS).items():
        if _annotations(group).pop(_FILLED_BY + OIDC_PROVIDER, None):
            members = [user for user in group.get("users") or () if user not in oidc_users]
            if not members and _GENERATED in _annotations(group):
                _delete(api, name)
            else:
                users.save_group(api, group | {"users": members})


def _may_set_members(name: str, existing: Any, admin_group: str | None) -> bool:
    """Whether LDAP may set a group's members. Only adminGroup may be shared with another source."""
    is_shared = name == admin_group and _GENERATED in _annotations(existing)
    if users.is_valid(name) and (not existing or _is_copied(existing) or is_shared):
        return True
    reason = "the cluster has another of that name" if existing else "OpenShift refuses its name"
    if name == admin_group:
        raise Failure(
            f"login.adminGroup: the directory's group {name} cannot be copied: {reason}. "
            "Delete the cluster's group with oc delete group, or name another group."
        )
    say(f"note: login.ldap: the group {name} is not copied: {reason}")
    return False


def _allowed_members(group: Any, listed: Collection[str], taken: set[str]) -> set[str]:
    """The LDAP members that a group may have. A name that another provider holds is never added."""
    allowed = set(listed) - taken
    for user in sorted(taken.intersection(listed)):
        stays = user in (group.get("users") or ())
        if stays:
            allowed.add(user)
        say(
            f"note: login.ldap: the user {user} logs in by another provider, and "
            f"{'stays in' if stays else 'is not added to'} the group {group['metadata']['name']}"
        )
    return allowed


def _members_by_login(group: Any, known: dict[str, Any]) -> set[str]:
    keys = (key for key in _annotations(group) if key.startswith(_FILLED_BY))
    providers = {key.removeprefix(_FILLED_BY) for key in keys}
    members = group.get("users") or ()
    return {name for name in members if users.providers_of(known.get(name)) & providers}


def _unused_reservations(api: kube.Api, known: dict[str, Any]) -> set[str]:
    """Names that were reserved for an LDAP user who has never logged in."""
    used = users.by_name(api, users.IDENTITIES)
    return {
        name
        for name, user in known.items()
        if users.RESERVED in user["metadata"].get("labels", {})
        and users.providers_of(user) == {LDAP_PROVIDER}
        and used.keys().isdisjoint(user["identities"])
    }


def _set_origin(group: Any, url: str | None) -> None:
    """Labels a group as copied from `url`, as `oc adm groups sync` does, or removes the labels."""
    metadata = group["metadata"]
    labels, annotations = metadata.setdefault("labels", {}), metadata.setdefault("annotations", {})
    for key in (_COPIED, _HOST, _SERVER, _UID, _GENERATED):
        labels.pop(key, None)
        annotations.pop(key, None)
    if url:
        host = _server(url).rpartition(":")[0]
        is_label = re.fullmatch(r"[\w.-]{0,62}[A-Za-z0-9]", host)
        labels |= {_COPIED: "", _HOST: host} if is_label else {_COPIED: ""}
        annotations |= {_SERVER: _server(url), _UID: metadata["name"]}


def _server(url: str) -> str:
    parts = urlsplit(url)
    default = 636 if parts.scheme == "ldaps" else 389
    return parts.netloc if parts.port else f"{parts.netloc}:{default}"


def _delete(api: kube.Api, name: str) -> None:
    api.delete(users.path(users.GROUPS, name))
    say(f"deleted Group {name}")


def _sorted(group: Any) -> Any:
    return group and group | {"users": sorted(group.get("users") or ())}


def _annotations(group: Any) -> dict[str, str]:
    return group["metadata"].get("annotations", {}) if group else {}


def _is_copied(group: Any) -> bool:
    return _COPIED in group["metadata"].get("labels", {})
