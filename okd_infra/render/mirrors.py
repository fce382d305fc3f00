"""The pull secret, with the logins that the agent installer requires for mirrors."""

import json
import re

from okd_infra.onhelper.protocol import EMPTY_LOGIN
from okd_infra.plan import Plan
from okd_infra.plan.mirrors import RELEASE_REGISTRY, by_source
from okd_infra.render.credentials import Credentials

# An empty user and password. assisted-service accepts it, and registry clients stay anonymous.
_ANONYMOUS = {"auth": EMPTY_LOGIN}


def pull_secret(plan: Plan, credentials: Credentials) -> str:
    """The pull secret, with an entry for each mirror's registry, as assisted-service requires."""
    mirrors = by_source(plan)
    if not (plan.is_agent and mirrors):
        return credentials.pull_secret
    hosts = {RELEASE_REGISTRY, *(_host(name) for names in mirrors.values() for name in names)}
    secret = json.loads(credentials.pull_secret)
    logins = secret["auths"]
    # Clients use https://HOST/v1/ for HOST, unless there is an entry for HOST itself.
    by_host = {_host(key): login for key, login in logins.items() if "://" in key or "/" not in key}
    for host in sorted(hosts - set(map(_host, mirrors))):
        logins.setdefault(host, by_host.get(host, _ANONYMOUS))
    return json.dumps(secret, separators=(",", ":"))


def _host(name: str) -> str:
    host = re.sub("^https?://", "", name).partition("/")[0]
    return "docker.io" if host == "index.docker.io" else host
