"""The secrets that rendering needs, which are kept out of the plan."""

import json
import re
from dataclasses import dataclass, field

from okd_infra.config import keys
from okd_infra.config.models import Proxy, Secrets
from okd_infra.onhelper.protocol import EMPTY_LOGIN, MADE_UP_LOGIN
from okd_infra.plan import Plan
from okd_infra.state.key_material import KeyMaterial

PLACEHOLDER = "SECRET"
# OKD's images are public, but both installers insist on a well-formed login.
_NO_LOGIN = json.dumps({"auths": {"fake": {"auth": MADE_UP_LOGIN}}})


@dataclass(frozen=True)
class Credentials:
    public_key: str
    seed: bytes | None = field(repr=False)
    pull_secret: str = field(repr=False)
    proxy: Proxy | None = field(repr=False)
    alerts_webhook: str | None = field(default=None, repr=False)

    @classmethod
    def of(cls, plan: Plan, secrets: Secrets, material: KeyMaterial) -> "Credentials":
        assert secrets.ssh_private_key
        return cls(
            public_key=keys.public_half(secrets.ssh_private_key),
            seed=bytes.fromhex(material.seed),
            pull_secret=secrets.pull_secret or _NO_LOGIN,
            proxy=plan.settings.cluster.proxy,
            alerts_webhook=secrets.alerts_webhook,
        )

    @classmethod
    def placeholders(cls, plan: Plan) -> "Credentials":
        proxy = plan.settings.cluster.proxy
        if proxy:
            urls = {"http": proxy.http, "https": proxy.https}
            proxy = proxy.model_copy(
                update={
                    k: url and re.sub("//.*@", f"//{PLACEHOLDER}@", url) for k, url in urls.items()
                }
            )
        return cls(keys.PLACEHOLDER_PUBLIC_KEY, None, _NO_LOGIN, proxy)


def registry_login(pull_secret: str | None, repository: str) -> str:
    """The most specific login for a repository, as a node chooses it. It is in base64, or empty."""
    logins = json.loads(pull_secret)["auths"] if pull_secret else {}
    # A key that is a URL counts only if no plain one has the same scope.
    scopes = {key.split("://")[-1].rstrip("/"): login for key, login in logins.items()} | logins
    fitting = [scope for scope in scopes if f"{repository}/".startswith(f"{scope}/")]
    login = scopes[max(fitting, key=len)].get("auth", "") if fitting else ""
    return "" if login == EMPTY_LOGIN else login
