"""The OAuth server's challenging-client flow, which `oc login -u` uses (openshift/oauth-server)."""

import base64
import hashlib
import itertools
import json
import time
from urllib.parse import parse_qsl, urlencode, urlsplit

import bcrypt

from ..installer.pki import decoded
from ..wire import Reply
from .accounts import Refusal

CLIENT = "openshift-challenging-client"
ROUTE = "oauth-openshift", "openshift-authentication"
# Real ones: some seconds until the operator has copied a change, and a minute or two of roll-out.
COPY_SECONDS, ROLLOUT_SECONDS = 1, 1.5


class OAuth:
    """A change reaches one replica after the other. `logins` lists who got a token."""

    def __init__(self, cluster):
        self._cluster, self._accounts = cluster, cluster.control_plane.accounts
        self._serving = self._wanted = {}  # htpasswd files by provider
        self._changed_at = 0
        self._turns = itertools.count()
        self.logins = []

    @property
    def host(self):
        return self._cluster.spec("Route", *ROUTE)["host"]

    @property
    def is_rolling_out(self):
        return self._serving != self._wanted

    def reconcile(self):
        if (wanted := self._configured_files()) != self._wanted:
            self._wanted, self._changed_at = wanted, time.monotonic()
        elif time.monotonic() - self._changed_at > COPY_SECONDS + ROLLOUT_SECONDS:
            self._serving = wanted

    def respond(self, request):
        url = urlsplit(request.path)
        query = dict(parse_qsl(url.query))
        if url.path in ("/healthz", "/oauth/token/implicit"):
            return Reply(200, b"ok")
        if url.path != "/oauth/authorize":
            return Reply(404)
        if (query.get("client_id"), query.get("response_type")) != (CLIENT, "token"):
            return Reply(400, b'{"error": "unauthorized_client"}')
        try:
            user = self._authenticate(request.headers["Authorization"] or "")
        except Refusal as error:
            return Reply(500, f"Error: {error}".encode())
        if not user:
            if not request.headers["X-CSRF-Token"]:
                return Reply(401, b"A non-empty X-CSRF-Token header is required")
            return Reply(401, headers={"WWW-Authenticate": 'Basic realm="openshift"'})
        self.logins.append(user)
        group = "system:cluster-admins" if user == "kube:admin" else "system:authenticated:oauth"
        token = self._accounts.grant(user, [group])
        grant = urlencode({"access_token": token, "expires_in": 86400, "token_type": "Bearer"})
        return Reply(302, headers={"Location": f"https://{self.host}/oauth/token/implicit#{grant}"})

    def _authenticate(self, header):
        """The first provider that knows the user wins. Errors count only if none does."""
        name, password = _credentials(header)
        if not (name and password):
            return None
        secret = self._cluster.find("Secret", "kubeadmin", "kube-system")
        if name == "kubeadmin" and secret:
            is_right = hashlib.sha256(password).hexdigest() == decoded(secret["data"]["kubeadmin"])
            return "kube:admin" if is_right else None
        errors = []
        for provider, text in self._files_of_a_replica().items():
            hashes = dict(line.split(":", 1) for line in text.splitlines() if ":" in line)
            try:
                if name in hashes and _matches(password, hashes[name]):
                    self._accounts.claim(provider, name)
                    return name
            except Refusal as error:
                errors.append(str(error))
        if errors:
            raise Refusal(", ".join(errors))
        return None

    def _files_of_a_replica(self):
        has_new_replica = time.monotonic() - self._changed_at > COPY_SECONDS
        return self._wanted if has_new_replica and next(self._turns) % 2 else self._serving

    def _configured_files(self):
        files = {}
        for provider in self._cluster.spec("OAuth", "cluster").get("identityProviders", []):
            if provider.get("type") == "HTPasswd":
                name = provider.get("htpasswd", {}).get("fileData", {}).get("name")
                secret = self._cluster.find("Secret", name, "openshift-config") or {}
                files[provider["name"]] = decoded(secret.get("data", {}).get("htpasswd", ""))
            else:  # it knows no password here, but a change of it is rolled out too
                files[json.dumps(provider)] = ""
        return files


def _credentials(header):
    if not header.startswith("Basic "):
        return "", b""
    try:
        name, password = base64.b64decode(header[6:], validate=True).split(b":", 1)
    except ValueError:
        raise Refusal("invalid Authorization header") from None
    return name[:255].decode(errors="replace"), password


def _matches(password, hashed):
    """After pkg/authenticator/password/htpasswd, which reads `$apr1$` as well."""
    if hashed.startswith(("$2y$", "$2a$")):
        return bcrypt.checkpw(password[:72], hashed.encode())
    if hashed.startswith("{SHA}"):
        return hashed[5:] == base64.b64encode(hashlib.sha1(password).digest()).decode()
    raise Refusal("Unrecognized hash type")
