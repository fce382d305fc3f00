"""A user's certificate and ACME credentials, from the settings to the helper's Secret."""

import base64
import ssl
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import certifi
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.x509.oid import ExtendedKeyUsageOID

from okd_infra.config.stackfile import Document
from okd_infra.config.values import ENCRYPTED
from okd_infra.onhelper import paths
from okd_infra.onhelper.addons import certificates, issuing
from okd_infra.onhelper.host.system import Failure
from okd_infra.plan import History
from okd_infra.plan.load import load
from okd_infra.render import facts, serving
from tests.onhelper.conftest import helper  # noqa: F401
from tests.stacks import problems_of, settings

NOW, PEM = datetime.now(UTC), serialization.Encoding.PEM
NAMES = "*.apps.okd.lab.test", "api.okd.lab.test"
INSTALLED = History(is_installed=True)
ACME = {"mode": "acme", "email": "me@lab.test", "dnsProvider": "cloudflare"}


class Made(NamedTuple):
    name: x509.Name
    private: object
    pem: str

    def key(self, form=serialization.PrivateFormat.PKCS8):
        return self.private.private_bytes(PEM, form, serialization.NoEncryption()).decode()


def make(name, issuer=None, *extensions, key=None, days=(-9, 90)):
    """With no extension but those given, as the plainest recipes have it."""
    key = key or ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name.from_rfc4514_string(f"CN={name}")
    begins, ends = (NOW + timedelta(days=each) for each in days)
    issuer_name, signer = issuer[:2] if issuer else (subject, key)
    builder = x509.CertificateBuilder(issuer_name, subject, key.public_key(), 1, begins, ends)
    for extension in extensions:
        builder = builder.add_extension(extension, critical=False)
    digest = None if isinstance(signer, ed25519.Ed25519PrivateKey) else hashes.SHA256()
    return Made(subject, key, builder.sign(signer, digest).public_bytes(PEM).decode())


CA = x509.BasicConstraints(ca=True, path_length=None)
SERVER = x509.SubjectAlternativeName(map(x509.DNSName, NAMES))
ROOT = make("Root", None, CA)
MIDDLE = make("Middle", ROOT, CA)
LEAF = make("leaf", MIDDLE, SERVER)
OTHER = make("Other", None, CA)
WHOLE = LEAF.pem + MIDDLE.pem + ROOT.pem


def stack(chain, key=None, bundle=None):
    secrets = {"tlsCertificate": chain, "tlsKey": key or LEAF.key()}
    changes = {"certificates.mode": "given", "cluster.trustBundle": bundle}
    return Document("stack", settings(changes | secrets))


def request_for(document, history=None):
    loaded = load(document, history, now=NOW)
    return serving.request(loaded.plan, loaded.secrets, "1")


def said(document, **options):
    return [(p.message, p.is_warning) for p in problems_of(document, now=NOW, **options)]


OLD_KEY = LEAF.key(serialization.PrivateFormat.TraditionalOpenSSL)
PARAMETERS = "-----BEGIN EC PARAMETERS-----\nBggqhkjOPQMBBw==\n-----END EC PARAMETERS-----\n"
SPELLINGS = {
    "as it should be": stack(WHOLE),
    "root first": stack(ROOT.pem + MIDDLE.pem + LEAF.pem),
    "no newline between files": stack(LEAF.pem.strip() + MIDDLE.pem.strip() + ROOT.pem),
    "one file for both": stack(LEAF.key().strip() + WHOLE, WHOLE.strip() + LEAF.key()),
    "from Windows": stack("\ufeffsubject=leaf\n" + WHOLE.replace("\n", "\r\n")),
    "folded by YAML": stack(WHOLE.replace("\n", " "), LEAF.key().replace("\n", " ")),
    "twice, and with another CA": stack(LEAF.pem + OTHER.pem + WHOLE),
    "a key from ecparam": stack(WHOLE, PARAMETERS + OLD_KEY),
    "the root in the bundle": stack(LEAF.pem + MIDDLE.pem, bundle=OTHER.pem + ROOT.pem),
    "both CAs in the bundle": stack(LEAF.pem, bundle=ROOT.pem + MIDDLE.pem),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_every_spelling_gives_the_same_plain_chain(name):
    request = request_for(SPELLINGS[name])
    assert said(SPELLINGS[name]) == []
    assert request["given"] == [WHOLE, LEAF.key()]
    assert (request["covered"], request.get("fault")) == (list(NAMES), None)


def test_a_public_root_need_not_be_given(monkeypatch):
    public = certifi.contents()
    monkeypatch.setattr(certifi, "contents", lambda: public + ROOT.pem)
    assert request_for(stack(LEAF.pem + MIDDLE.pem))["given"][0] == LEAF.pem + MIDDLE.pem


def test_a_cross_signed_root_stays_for_older_clients():
    crossed = make("Root", make("Retired", None, CA), CA, key=ROOT.private, days=(-90, -1))
    document = stack(LEAF.pem + MIDDLE.pem + crossed.pem, bundle=ROOT.pem)
    assert request_for(document)["given"][0] == LEAF.pem + MIDDLE.pem + crossed.pem + ROOT.pem


def under(*issuers, extensions=(), **options):
    leaf = make("leaf", issuers[0], SERVER, *extensions, **options)
    return stack("".join(each.pem for each in (leaf, *issuers)), leaf.key())


def alone(*extensions, is_trusted=False):
    leaf = make("leaf", None, SERVER, *extensions)
    return stack(leaf.pem, leaf.key(), leaf.pem if is_trusted else None)


def test_what_go_takes_and_a_public_ca_would_not_issue_is_taken():
    edwards = make("Edwards", None, CA, key=ed25519.Ed25519PrivateKey.generate())
    for document in (
        alone(is_trusted=True),
        stack(LEAF.pem, bundle=MIDDLE.pem),
        under(edwards),
        under(make("Narrow", None, CA, x509.NameConstraints([x509.DNSName("lab.test")], None))),
        under(ROOT, key=ed25519.Ed25519PrivateKey.generate()),
    ):
        assert said(document) == []


ELSEWHERE = x509.NameConstraints([x509.DNSName("other.test")], None)
FOR_CLIENTS = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH])
SHALLOW = make("Shallow", None, x509.BasicConstraints(ca=True, path_length=0))
FAULTS = {
    "lacks the certificate of its CA, CN=Root": stack(LEAF.pem + MIDDLE.pem, bundle=OTHER.pem),
    "lacks the certificate of its CA, CN=Middle": stack(LEAF.pem + ROOT.pem),
    "CA, CN=Root": stack(LEAF.pem + MIDDLE.pem + make("Root", None, CA).pem),
    "is self-signed": alone(),
    "CA:TRUE": alone(CA, is_trusted=True),
    "lacks serverAuth": under(ROOT, extensions=[FOR_CLIENTS]),
    "RSA of 2048 bits": under(ROOT, key=rsa.generate_private_key(65537, 1024)),
    "P-256": under(ROOT, key=ec.generate_private_key(ec.SECP256K1())),
    "not valid at": under(make("Middle", ROOT, CA, days=(-90, -10)), ROOT),
    "name constraints": under(make("Narrow", None, CA, ELSEWHERE)),
    "path length": under(make("Middle", SHALLOW, CA), SHALLOW),
    "must be asserted": under(make("Middle", ROOT, x509.BasicConstraints(False, None)), ROOT),
}


@pytest.mark.parametrize("words", FAULTS)
def test_what_the_cluster_would_refuse_is_named_and_blocks_no_installed_one(words):
    [(message, is_warning)] = said(FAULTS[words])
    assert words in message and not is_warning
    assert said(FAULTS[words], history=INSTALLED) == [(message, True)]
    assert request_for(FAULTS[words], INSTALLED)["fault"] == message


def test_a_file_that_is_cut_short_or_another_key_is_refused():
    assert said(stack(WHOLE[:-40])) == [("is not a chain of PEM certificates", False)]
    [(message, _)] = said(stack(WHOLE, OTHER.key()))
    assert message == "is not the key of a certificate in tlsCertificate"


def test_an_expired_certificate_is_named_once():
    [(message, _)] = said(under(ROOT, days=(-5, -1)))
    assert message.startswith("expired on")


def test_a_bundle_that_cannot_be_read_offline_may_hold_the_root():
    document = stack(LEAF.pem)
    document.values["cluster"]["trustBundle"] = ENCRYPTED
    assert said(document) == []


def acme_stack(lines, **changes):
    return Document("stack", settings({"certificates": ACME, "acmeCredentials": lines} | changes))


@pytest.mark.parametrize(
    "line",
    [
        "TOKEN=s3cret # the lab's",
        'export TOKEN="s3cret"  # the lab',
        "TOKEN=s3cret;",
        "TOKEN=s3cret ZONE=lab",
        "TOKEN=$s3cret",
        'TOKEN="$(pass show s3cret)"',
    ],
)
def test_a_shells_syntax_in_a_credential_is_named_without_its_value(line):
    [problem] = problems_of(acme_stack(line))
    assert problem.message.startswith("TOKEN has ") and not problem.is_warning
    assert "s3cret" not in str(problem)
    assert load(acme_stack(line), INSTALLED).warnings


@pytest.mark.parametrize("value", ["a#b", "'a #b'", '"a; B=c"', "'$a'", "a$b==", '"it\'"', "$2a$x"])
def test_a_credential_may_hold_the_same_characters(value):
    loaded = load(acme_stack(f"# a comment\nTOKEN={value}\n"))
    expected = value[1:-1] if value[0] in "'\"" else value
    assert (loaded.warnings, loaded.secrets.acme_credentials) == ((), {"TOKEN": expected})


class Secrets(dict):
    """The objects of an API server, by path."""

    def find(self, path):
        return self.get(path)

    def apply(self, collection, wanted):
        self[f"{collection}/{wanted['metadata']['name']}"] = wanted

    def renew(self, document, request=None):
        """Returns the chain that the routers get."""
        plan = load(document, INSTALLED).plan
        request = request or request_for(document, INSTALLED)
        certificates.renew(self, facts.lab(plan), request, facts.internet_access(plan))
        data = self["/api/v1/namespaces/openshift-ingress/secrets/okd-infra-certificate"]["data"]
        return base64.b64decode(data["tls.crt"]).decode()


@pytest.fixture
def cluster(helper):  # noqa: F811
    paths.JOBS.mkdir(parents=True, exist_ok=True)
    return Secrets()


def test_a_faulty_certificate_replaces_no_other(cluster):
    assert cluster.renew(stack(WHOLE)) == WHOLE
    with pytest.raises(Failure, match=r"tlsCertificate is self-signed.*was not applied"):
        cluster.renew(alone())
    assert cluster.renew(stack(LEAF.pem)) == WHOLE


def test_a_chain_that_0_2_0_deployed_without_its_root_stops_nothing_and_can_be_fixed(cluster):
    rootless = stack(LEAF.pem + MIDDLE.pem)
    saved = request_for(rootless, INSTALLED)
    del saved["fault"]
    saved["given"][0] += "\n"
    assert cluster.renew(rootless, saved) == cluster.renew(rootless) == saved["given"][0]
    assert cluster.renew(stack(WHOLE)) == WHOLE


def test_a_private_acme_servers_chain_is_completed_or_refused(cluster, monkeypatch, tmp_path):
    issued = issuing.Pair(LEAF.pem + MIDDLE.pem, LEAF.key())
    monkeypatch.setattr(issuing, "_by_acme", lambda *_: issued)
    with pytest.raises(Failure, match=r"is not public or in cluster\.trustBundle"):
        cluster.renew(acme_stack("A=b", **{"cluster.trustBundle": OTHER.pem}))
    chain = cluster.renew(acme_stack("A=b", **{"cluster.trustBundle": OTHER.pem + ROOT.pem}))
    assert chain == WHOLE
    (tmp_path / "pair").write_text(chain + issued.key)
    ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(tmp_path / "pair")


def test_an_acme_certificate_that_was_never_trusted_is_still_renewed(cluster, monkeypatch):
    due = make("leaf", MIDDLE, SERVER, days=(-80, 5))
    pairs = iter([issuing.Pair(due.pem, due.key()), issuing.Pair(LEAF.pem, LEAF.key())])
    monkeypatch.setattr(issuing, "_by_acme", lambda *_: next(pairs))
    with monkeypatch.context() as as_in_0_2_0:
        as_in_0_2_0.setattr(certificates, "_acceptable", lambda pair, *_: pair)
        cluster.renew(acme_stack("A=b"))
    assert cluster.renew(acme_stack("A=b")) == LEAF.pem
