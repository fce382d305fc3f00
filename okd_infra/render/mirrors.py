"""The image mirrors that nodes use, and the logins that the agent installer requires for them."""

import base64
import json
import re

from okd_infra.plan import Plan
from okd_infra.render import image_cache
from okd_infra.render.credentials import Credentials

# An empty user and password. assisted-service accepts it, and registry clients stay anonymous.
_ANONYMOUS = {"auth": base64.b64encode(b":").decode()}


def by_source(plan: Plan) -> dict[str, list[str]]:
    """The mirrors of each source. Nodes try the user's, then the image cache, then the source."""
    mirrors: dict[str, list[str]] = {}
    for given in plan.settings.cluster.image_mirrors:
        mirrors.setdefault(given.source, []).extend(given.mirrors)
    for source, cache in image_cache.mirrors(plan).items():
        # Only the most specific entry counts, so ours must not hide one for a parent.
        if not any(source.startswith(f"{given}/") for given in mirrors):
            mirrors.setdefault(source, []).append(cache)
    return {source: list(dict.fromkeys(names)) for source, names in mirrors.items()}


def pull_secret(plan: Plan, credentials: Credentials) -> str:
    """The pull secret, with an entry for each mirror's registry, as assisted-service requires."""
    mirrors = by_source(plan)
    if not (plan.is_agent and mirrors):
        return credentials.pull_secret
    hosts = {image_cache.SOURCE, *(_host(name) for names in mirrors.values() for name in names)}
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
