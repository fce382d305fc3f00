"""The second helper's jobs that need a server outside the cluster, while the first is down."""

import pytest

from okd_infra.onhelper.cluster.peer import MISSED_HEARTBEATS
from tests.lab import extras
from tests.lab.support import Rehearsal
from tests.testbed.okd.installer.pki import encoded
from tests.testbed.site import authority
from tests.testbed.site.services import ACME_DIRECTORY, PUBLIC_DNS, Directory, PublicDomains

pytestmark = [pytest.mark.lab, pytest.mark.soak]
LDAP_URL = "ldaps://ipa.lab.example/cn=users,cn=accounts,dc=lab,dc=example?uid"
BIND_DN, PASSWORD = "uid=okd,cn=sysaccounts,cn=etc,dc=lab,dc=example", "the-bind-password"
CHANGES = {
    "cluster.installer": "agent",
    "controlPlane.count": 1,
    "helper.count": 2,
    "loadBalancer.vip": "192.168.40.250",
    "certificates": {
        "mode": "acme",
        "email": "admin@lab.example",
        "dnsProvider": "rfc2136",
        "server": ACME_DIRECTORY,
        "resolvers": [PUBLIC_DNS],
    },
    "login.ldap": {
        "url": LDAP_URL,
        "bindDn": BIND_DN,
        "groupsDn": "cn=groups,cn=accounts,dc=lab,dc=example",
    },
}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Rehearsal("minimal", tmp_path_factory.mktemp("lab"), CHANGES) as lab:
        lab.serve_addons()
        lab.public = PublicDomains(lab.network, lab.directory / "public", ["lab.example"])
        lab.ldap = Directory(lab.network, lab.directory / "ldap", LDAP_URL, BIND_DN, PASSWORD)
        lab.edit("cluster.trustBundle", lab.public.root)
        lab.set_secret("acmeCredentials", "\n".join(map("=".join, lab.public.credentials.items())))
        lab.set_secret("ldapBindPassword", PASSWORD)
        lab.up()
        lab.vm("helper").cut_power()
        for _ in range(MISSED_HEARTBEATS + 1):
            run_on_second(lab, "heartbeat")
        yield lab


def run_on_second(lab, job):
    command = f"sudo systemctl reset-failed; sudo systemctl start okd-infra-{job}"
    lab.ssh(str(lab.plan.machine("helper-2").ip), command)


def test_it_renews_a_certificate_by_acme(lab):
    zone, secret = lab.plan.zone, "okd-infra-certificate"
    aged = authority.identity(f"*.apps.{zone}", f"api.{zone}", days=(-80, 10))
    data = dict(zip(("tls.crt", "tls.key"), map(encoded, aged), strict=True))
    lab.okd.api.patch("Secret", secret, {"data": data}, "openshift-ingress")
    run_on_second(lab, "renew")
    assert lab.okd.api.get("Secret", secret, "openshift-ingress")["data"] != data
    extras.assert_trusted(lab, lab.client("198.51.100.77"), lab.public.root)


def test_it_copies_the_directorys_groups(lab):
    lab.ldap.add_group("guests", "bob")
    run_on_second(lab, "sync-groups")
    assert lab.okd.cluster.control_plane.accounts.groups["guests"]["users"] == ["bob"]
