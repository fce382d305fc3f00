"""The OAuth server's challenging-client flow, which `oc login -u` uses (openshift/oauth-server)."""

import base64
import contextlib
import hashlib
import secrets
import time
from urllib.parse import parse_qsl, urlencode, urlsplit

import bcrypt

from ..installer.pki import decoded
from ..wire import Reply

CLIENT = "openshift-challenging-client"
ROLLOUT_SECONDS = 1.5


class OAuth:
    """New users count only once the server has rolled out. `logins` lists who got a token."""

    def __init__(self, cluster):
        self._cluster = cluster
        self._serving = self._wanted = {}
        self._changed_at = 0
        self.host = f"oauth-openshift.apps.{cluster.assets.zone}"
        self.logins = []

    @property
    def is_rolling_out(self):
        return self._serving != self._wanted

    def reconcile(self):
        if (wanted := self._configured_users()) != self._wanted:
            self._wanted, self._changed_at = wanted, time.monotonic()
        elif time.monotonic() - self._changed_at > ROLLOUT_SECONDS:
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
        if not (user := self._authenticate(request.headers["Authorization"] or "")):
            if not request.headers["X-CSRF-Token"]:
                return Reply(401, b"A non-empty X-CSRF-Token header is required")
            return Reply(401, headers={"WWW-Authenticate": 'Basic realm="openshift"'})
        token = f"sha256~{secrets.token_urlsafe(32)}"
        self._cluster.control_plane.tokens[token] = user
        self.logins.append(user["username"])
        grant = urlencode({"access_token": token, "expires_in": 86400, "token_type": "Bearer"})
        return Reply(302, headers={"Location": f"https://{self.host}/oauth/token/implicit#{grant}"})

    def _authenticate(self, header):
        with contextlib.suppress(ValueError):
            name, password = base64.b64decode(header.removeprefix("Basic ")).split(b":", 1)
            secret = self._cluster.find("Secret", "kubeadmin", "kube-system")
            if name == b"kubeadmin" and secret:
                if hashlib.sha256(password).hexdigest() == decoded(secret["data"]["kubeadmin"]):
                    return {"username": "kube:admin", "groups": ["system:cluster-admins"]}
            elif bcrypt.checkpw(password[:72], self._serving.get(name.decode(), "").encode()):
                return {"username": name.decode(), "groups": ["system:authenticated:oauth"]}
        return None

    def _configured_users(self):
        users = {}
        for provider in self._cluster.spec("OAuth", "cluster").get("identityProviders", []):
            if provider.get("type") == "HTPasswd":
                name = provider.get("htpasswd", {}).get("fileData", {}).get("name")
                secret = self._cluster.find("Secret", name, "openshift-config") or {}
                lines = decoded(secret.get("data", {}).get("htpasswd", "")).splitlines()
                users |= dict(line.split(":", 1) for line in lines if ":" in line)
        return users
