"""Reads an LDAP directory's groups with `oc`, which uses the OAuth server's own LDAP client."""

from __future__ import annotations

import base64
import http.server
import json
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..boot import public_roots
from ..host.system import Failure, last_lines, run_unchecked, say, scratch, write
from ..protocol import LDAP_PROVIDER, Ldap

Groups = dict[str, dict[str, str]]  # by name, each member's name and identity
_Listing = dict[str, tuple[str, list[str]]]  # by a group's DN, its name and its members
_UNUSABLE = re.compile(r'Error building OpenShift group for LDAP group "(.*?)": invalid resource')


def groups(ldap: Ldap) -> Groups:
    """Lists the groups, with nested members. Without `has_groups`, only tests the connection."""
    schema = ldap["config"]["rfc2307"]
    if not ldap["has_groups"]:
        _list(ldap, groupsQuery=schema["groupsQuery"] | {"scope": "base"})
        return {}
    # oc prints one attribute per member, and fails for a member with none of those listed.
    names = _list(ldap, userNameAttributes=[*schema["userNameAttributes"], "dn"])
    members, nested = _list(ldap, userNameAttributes=["dn"]), {}
    if schema["userUIDAttribute"] == "dn":
        among_groups = schema["usersQuery"] | {"baseDN": schema["groupsQuery"]["baseDN"]}
        nested = _list(ldap, userNameAttributes=["dn"], usersQuery=among_groups)
    if _sizes(names) != _sizes(members):
        raise Failure("login.ldap: a group changed while it was read. Try again.")
    users = {
        group: {
            name: _identity(dn)
            for name, dn in zip(names[group][1], members[group][1])
            if name != dn and dn.lower() not in names
        }
        for group in names
    }
    result: Groups = {}
    for group, (name, _) in names.items():
        if name in result:
            say(f"note: login.ldap: several groups are named {name}; {group} is the one copied")
        result[name] = {}
        for inner in _with_nested(group, nested):
            result[name] |= users.get(inner, {})
    return result


def _with_nested(group: str, nested: _Listing) -> list[str]:
    """The group and the groups nested in it at any depth, which may form a cycle."""
    reached = [group]
    for each in reached:
        inner = {dn.lower() for dn in nested[each][1]} if each in nested else set()
        reached += sorted(inner.intersection(nested).difference(reached))
    return reached


def _sizes(listing: _Listing) -> dict[str, int]:
    return {group: len(members) for group, (_, members) in listing.items()}


def _identity(dn: str) -> str:
    """The Identity name that the OAuth server gives a DN (library-go's GetRawAttributeValue)."""
    return f"{LDAP_PROVIDER}:{base64.urlsafe_b64encode(dn.encode()).decode().rstrip('=')}"


def _list(ldap: Ldap, **changes: Any) -> _Listing:
    schema = ldap["config"]["rfc2307"] | {"groupUIDAttribute": "dn"} | changes
    config = ldap["config"] | {"rfc2307": schema}
    with scratch() as folder, _empty_cluster() as server:
        if ldap["authority"]:
            write(folder / "ca.crt", public_roots.joined_with(ldap["authority"]).encode())
            config["ca"] = str(folder / "ca.crt")
        write(file := folder / "sync.json", json.dumps(config).encode())
        options = f"--server={server}", f"--sync-config={file}", "--output=json"
        process = run_unchecked("oc", "adm", "groups", "sync", *options)
    errors = [line for line in process.stderr.splitlines() if line.startswith("Error ")]
    if process.returncode and not (errors and all(map(_UNUSABLE.match, errors))):
        raise Failure(
            f"login.ldap: {last_lines(process.stderr).strip()}\n"
            "Check its url, bindDn and groupsDn, and ldapBindPassword. Its CA belongs in "
            "cluster.trustBundle, and a server without TLS needs insecure: true."
        )
    return {
        each["metadata"]["annotations"]["openshift.io/ldap.uid"].lower(): (
            each["metadata"]["name"],
            each["users"] or [],
        )
        for each in json.loads(process.stdout)["items"]
    }


class _NotFound(http.server.BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_error(404)

    def log_message(self, *_: Any) -> None:
        pass


@contextmanager
def _empty_cluster() -> Iterator[str]:
    """Serves an API that has no groups, and yields its URL.

    Even a dry run of `oc adm groups sync` looks each group up, and skips one from another source.
    """
    with http.server.HTTPServer(("127.0.0.1", 0), _NotFound) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
