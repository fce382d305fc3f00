"""How a registry's request for a login is read."""

from email.message import Message

import pytest

from okd_infra.upstream import web
from okd_infra.upstream.registry import Repository


@pytest.mark.parametrize("realm", ["/v2/token", ""])
def test_a_realm_that_is_no_url_is_reported(monkeypatch, realm):
    headers = Message()
    headers["WWW-Authenticate"] = f'Bearer realm="{realm}",service="registry"'
    monkeypatch.setattr(Repository, "_get", lambda *_: web.Answer(401, headers, b""))
    with pytest.raises(web.Unavailable, match="names a token service that is no URL"):
        Repository("registry.test/okd/release").manifest("latest")
