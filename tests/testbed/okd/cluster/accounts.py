"""Users, identities and tokens, served behind the API server as openshift/oauth-apiserver does.

They cannot be custom resources, whose names may hold no colon, tilde or capital.
"""

import base64
import hashlib
import json
import re
import secrets
import uuid
from urllib.parse import unquote, urlsplit

from .. import wire
from .api import resource

PREFIX = "sha256~"
KINDS = {
    "user.openshift.io": {"users": "User", "identities": "Identity", "groups": "Group"},
    "oauth.openshift.io": {"oauthaccesstokens": "OAuthAccessToken"},
}


class Refusal(Exception):
    """An error that the OAuth server passes on to whoever logs in."""


class Accounts:
    """`users`, `identities`, `groups` and `oauthaccesstokens` hold the objects by name."""

    def __init__(self):
        self.users, self.identities, self.groups, self.oauthaccesstokens = {}, {}, {}, {}

    def register(self, api, port):
        target = {"type": "ExternalName", "externalName": "127.0.0.1"}
        api.create(resource("Service", "oauth-apiserver", "kube-system", spec=target))
        service = {"name": "oauth-apiserver", "namespace": "kube-system", "port": port}
        for group in KINDS:
            spec = {"group": group, "version": "v1", "service": service}
            spec |= {"insecureSkipTLSVerify": True, "groupPriorityMinimum": 1, "versionPriority": 1}
            api.create(resource("APIService", f"v1.{group}", spec=spec))

    def claim(self, provider, name, subject=None):
        """The mapping method `claim` (oauth-server's pkg/userregistry/identitymapper)."""
        identity = f"{provider}:{subject or name}"
        if not _is_valid(name):
            raise Refusal(f'User "{name}" is invalid')
        if known := self.identities.get(identity):
            if not (user := self.users.get(name)):
                raise Refusal(f'users.user.openshift.io "{name}" not found')
            if user["metadata"]["uid"] != known["user"]["uid"]:
                raise Refusal(f'useridentitymapping.user.openshift.io "{identity}" not found')
            return
        user = self.users.setdefault(name, _named(name, identities=[]))
        if user["identities"] and identity not in user["identities"]:
            raise Refusal(
                f'user "{name}" cannot be claimed by identity "{identity}" '
                f"because it is already mapped to [{' '.join(user['identities'])}]"
            )
        user["identities"] = [identity]
        self.identities[identity] = _named(identity, user=user["metadata"])

    def map_groups(self, provider, name, claimed):
        """What follows each login (oauth-server's pkg/groupmapper)."""
        synced, generated = f"oauth.openshift.io/idp.{provider}", "oauth.openshift.io/generated"
        for key, group in list(self.groups.items()):
            annotations = group["metadata"].get("annotations", {})
            if name in group["users"] and key not in claimed:
                if group["users"] == [name] and generated in annotations:
                    del self.groups[key]
                elif synced in annotations:
                    group["users"].remove(name)
        for key in claimed:
            if key not in self.groups:
                self.groups[key] = _named(key, users=[])
                self.groups[key]["metadata"]["annotations"] = {generated: "true"}
            if name not in (group := self.groups[key])["users"]:
                group["users"].append(name)
                group["metadata"].setdefault("annotations", {})[synced] = "synced"

    def grant(self, user, groups):
        token = PREFIX + secrets.token_urlsafe(32)
        name = _object_name(token)
        self.oauthaccesstokens[name] = _named(name, userName=user, groups=groups)
        return token

    def bearer(self, token):
        """Who a token stands for, or None."""
        found = self.oauthaccesstokens.get(_object_name(token))
        return found and {"username": found["userName"], "groups": found["groups"]}

    def respond(self, request):
        words = unquote(urlsplit(request.path).path).split("/")[2:]
        group, version, plural, name = [*words, "", "", "", ""][:4]
        kinds, api_version = KINDS.get(group, {}), f"{group}/{version}"
        if kinds and not plural:
            shared = {"singularName": "", "namespaced": False, "verbs": ["get", "delete"]}
            resources = [shared | {"name": key, "kind": kind} for key, kind in kinds.items()]
            return _json(200, kind="APIResourceList", groupVersion=api_version, resources=resources)
        objects = getattr(self, plural) if plural in kinds else {}
        if request.command in ("POST", "PUT"):
            given = json.loads(request.body)
            name = given["metadata"]["name"]
            if not all(map(_is_valid, [name, *(given.get("users") or ())])):
                return _json(422, kind="Status", code=422, reason="Invalid", message="invalid")
            if request.command == "POST" and name in objects:
                return _json(409, kind="Status", code=409, reason="AlreadyExists", message="exists")
            given["metadata"].setdefault("uid", str(uuid.uuid4()))
            objects[name] = {k: v for k, v in given.items() if k not in ("apiVersion", "kind")}
        if plural in kinds and not name:
            kind = f"{kinds[plural]}List"
            return _json(200, apiVersion=api_version, kind=kind, items=[*objects.values()])
        if name not in objects:
            return _json(404, kind="Status", code=404, reason="NotFound", message="not found")
        found = objects.pop(name) if request.command == "DELETE" else objects[name]
        return _json(200, apiVersion=api_version, kind=kinds[plural], **found)


def _is_valid(name):
    return not re.search("[/%:]", name) and name not in (".", "..", "~")


def _named(name, **fields):
    return {"metadata": {"name": name, "uid": str(uuid.uuid4())}, **fields}


def _object_name(token):
    digest = hashlib.sha256(token.removeprefix(PREFIX).encode()).digest()
    return PREFIX + base64.urlsafe_b64encode(digest).decode().rstrip("=")


def _json(status, **body):
    text = json.dumps({"apiVersion": "v1", **body})
    return wire.Reply(status, text.encode(), {"Content-Type": "application/json"})
