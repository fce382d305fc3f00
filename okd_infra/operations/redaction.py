"""Masks a stack's secrets in text, in every encoding in which logs may hold them."""

import base64
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import quote

from okd_infra.config.models import SECRET_KEYS, Secrets
from okd_infra.config.values import ENCRYPTED
from okd_infra.config.yamlfile import walk
from okd_infra.errors import NAMESPACE, Location

Config = Mapping[str, Mapping[str, Any]]  # as `pulumi config --json --show-secrets` prints it
_MASK = "[secret]"
_MIN_LENGTH = 4  # a shorter value would match any text by chance


def encrypted_values(config: Config, written: Mapping[str, Any]) -> dict[Location, str]:
    """Returns the values that Pulumi encrypts, by location. `written` is the stack file.

    Pulumi marks a whole key as secret. Unless the file shows which part is encrypted, the whole
    value counts as secret.
    """
    found = {}
    for key, entry in config.items():
        name = key.removeprefix(f"{NAMESPACE}:")
        # `_values_of` handles our own secrets. Some of their parts, such as a region, are public.
        if entry.get("secret") and name not in SECRET_KEYS:
            marked = [at for at, value in walk(written.get(name), (name,)) if value is ENCRYPTED]
            for at, value in _leaves(_decoded(entry), (name,)):
                if any(at[: len(prefix)] == prefix for prefix in marked or [(name,)]):
                    found[at] = str(value)
    return found


def masked_settings(value: Any, encrypted: Iterable[Location], at: Location = ()) -> Any:
    """Masks settings by location, because the deployed value may be an older secret.

    A chart's values are always masked, because a program may have passed in a secret.
    """
    if isinstance(value, dict):
        return {key: masked_settings(item, encrypted, (*at, key)) for key, item in value.items()}
    if isinstance(value, list):
        return [masked_settings(item, encrypted, (*at, n)) for n, item in enumerate(value)]
    is_of_chart = at[:1] == ("addons",) and at[2:3] == ("values",)
    is_secret = is_of_chart or any(at[: len(place)] == place for place in encrypted)
    return _MASK if is_secret and value is not None else value


def redacted(text: str, secrets: Secrets, others: Iterable[str] = ()) -> str:
    values = [*_values_of(secrets), *(value for value in others if len(value) >= _MIN_LENGTH)]
    forms = {form for value in filter(None, values) for form in _encodings(value)}
    for form in sorted(forms, key=len, reverse=True):
        text = text.replace(form, _MASK)
    text = re.sub(r"-----BEGIN [A-Z ]*PRIVATE KEY-----.*?PRIVATE KEY-----", _MASK, text, flags=re.S)
    return re.sub(r"(?<=://)[^\s/]+@", f"{_MASK}@", text)


def _values_of(secrets: Secrets) -> list[str | None]:
    logins = json.loads(secrets.pull_secret)["auths"].values() if secrets.pull_secret else ()
    return [
        (secrets.proxmox_token or "").partition("=")[2],
        (secrets.storage_token or "").partition("=")[2],
        (secrets.gitops_credentials or "").partition(":")[2],
        secrets.ldap_bind_password,
        secrets.oidc_client_secret,
        secrets.tls_certificate,
        secrets.alerts_webhook,
        *secrets.admin_passwords.values(),
        *secrets.addon_secrets.values(),
        *(value for value in secrets.acme_credentials.values() if len(value) > 7),
        *(login["auth"] for login in logins),
        *(
            base64.b64decode(login["auth"]).decode(errors="replace").partition(":")[2]
            for login in logins
        ),
    ]


def _encodings(value: str) -> set[str]:
    """Returns the value as plain text, JSON, a URL and a Kubernetes Secret would hold it."""
    return {
        value.strip() or value,
        json.dumps(value)[1:-1],
        json.dumps(value, ensure_ascii=False)[1:-1],
        quote(value, safe=""),
        base64.b64encode(value.encode()).decode(),
    }


def _decoded(entry: Mapping[str, Any]) -> Any:
    """Returns a config value, parsed if it is a section, which Pulumi prints as JSON."""
    text = entry.get("value", "")
    try:
        return json.loads(text) if text.lstrip().startswith(("{", "[")) else text
    except ValueError:
        return text


def _leaves(value: Any, at: Location) -> Iterator[tuple[Location, Any]]:
    return ((place, item) for place, item in walk(value, at) if not isinstance(item, dict | list))
