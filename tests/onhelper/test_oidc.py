"""What the helper asks an OpenID Connect provider."""

import json
import socket
from contextlib import closing
from urllib.parse import parse_qs, urlsplit

import pytest

from okd_infra.config.models import Secrets
from okd_infra.onhelper.addons import oidc
from okd_infra.onhelper.host.system import Failure
from okd_infra.render.addons import login
from tests.stacks import plan_of
from tests.testbed.okd import wire
from tests.testbed.site import authority


class Issuer:
    """It refuses a scope that the client lacks as RFC 6749, 4.1.2.1 says."""

    def __init__(self, ca_file):
        serve = wire.http_service(self._respond, authority.server_context("127.0.0.1", ca_file))
        self._listener = wire.Listener(socket.create_server(("127.0.0.1", 0)), serve)
        self.url, self.ca = f"https://127.0.0.1:{self._listener.port}", ca_file.read_text()
        self.allowed = {"openid", "email", "profile", "groups"}
        self.described = {
            "issuer": self.url,
            "authorization_endpoint": f"{self.url}/auth",
            "token_endpoint": f"{self.url}/token",
            "scopes_supported": sorted(self.allowed),
        }

    def close(self):
        self._listener.close()

    def _respond(self, request):
        url = urlsplit(request.path)
        if url.path == "/.well-known/openid-configuration":
            return wire.Reply(200, json.dumps(self.described).encode())
        if url.path != "/auth":
            return wire.Reply(301, headers={"Location": "/.well-known/openid-configuration"})
        query = parse_qs(url.query)
        if self.allowed.issuperset(query["scope"][0].split()):
            return wire.Reply(200, b"Log in")
        refusal = f"{query['redirect_uri'][0]}?error=invalid_scope"
        return wire.Reply(302, headers={"Location": refusal})


@pytest.fixture
def issuer(tmp_path):
    with closing(Issuer(authority.make_authority(tmp_path))) as made:
        yield made


def scopes(issuer, /, **given):
    plan = plan_of({"login.oidc": {"issuer": issuer.url, "clientId": "okd"} | given})
    request = login.request(plan, Secrets())
    client, web = request["providers"][0]["openID"], {"proxy_environment": {}}
    web["trust_bundle"] = issuer.ca
    return oidc.scopes(client, plan.zone, web, are_set_by_user=request["has_own_scopes"])


def test_groups_are_asked_for_where_the_issuer_lists_them(issuer):
    assert scopes(issuer) == ["email", "profile", "groups"]
    issuer.described["scopes_supported"].remove("groups")
    assert scopes(issuer) == ["email", "profile"]


def test_a_client_that_may_not_ask_for_groups_keeps_its_logins(issuer):
    issuer.allowed.remove("groups")
    assert scopes(issuer) == ["email", "profile"]


def test_the_users_own_scopes_are_taken_as_they_are_or_refused(issuer):
    assert scopes(issuer, scopes="openid, email") == ["email"]
    with pytest.raises(Failure, match=r"login\.oidc\.scopes: .* email roles: invalid_scope"):
        scopes(issuer, scopes=["email", "roles"])


def test_an_issuer_is_judged_as_the_cluster_judges_it(issuer):
    assert scopes(issuer, issuer=f"{issuer.url}/")
    with pytest.raises(Failure, match="follows no redirect"):
        scopes(issuer, issuer=f"{issuer.url}/moved")
    issuer.described["token_endpoint"] = "http://sso:8080/token"
    with pytest.raises(Failure, match="gives http://sso:8080/token as its token_endpoint"):
        scopes(issuer)
