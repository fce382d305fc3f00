"""Warns of values that are unwise but stay valid, because clusters were installed with them."""

from collections.abc import Iterator, Mapping
from typing import Any

from okd_infra.config import keys
from okd_infra.config.models import Secrets, Settings
from okd_infra.errors import Problem, dotted, set_command


def warnings(settings: Settings, secrets: Secrets, given: Mapping[str, Any]) -> Iterator[Problem]:
    public_keys = {f"cluster.sshKeys[{n}]": key for n, key in enumerate(settings.cluster.ssh_keys)}
    if secrets.ssh_private_key:
        public_keys["sshPrivateKey"] = keys.public_half(secrets.ssh_private_key)
    for key, line in public_keys.items():
        if weakness := keys.weakness(line):
            yield Problem(key, weakness, keys.ANOTHER_KEY, is_warning=True)

    for scheme in ("http", "https"):
        if (getattr(settings.cluster.proxy, scheme, None) or "").count("@") > 1:
            message = "has an @ in its login, which not every program reads as part of it"
            yield Problem(f"cluster.proxy.{scheme}", message, "write it as %40", is_warning=True)

    passwords = given["adminPasswords"] if secrets.admin_passwords else {}
    for name, password in passwords.items():
        if isinstance(password, str) and password.strip("\r\n") != password.strip():
            yield Problem(
                dotted(("adminPasswords", name)),
                "starts or ends with a space, which does not count as part of the password",
                f"set it again without: {set_command('adminPasswords', name, secret=True)}",
                is_warning=True,
            )
