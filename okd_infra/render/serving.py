"""The certificates that the cluster serves, and the CA for `certificates.mode: private`."""

from datetime import UTC, datetime
from ipaddress import IPv4Network, IPv6Network

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives import serialization as formats
from cryptography.hazmat.primitives.asymmetric import ec

from okd_infra.config.given_certificate import GivenCertificate, read
from okd_infra.config.models import Secrets
from okd_infra.errors import Problem
from okd_infra.onhelper import protocol
from okd_infra.plan import Plan
from okd_infra.render import certificates, tools

_PUBLIC_RESOLVERS = "1.1.1.1", "8.8.8.8"
_P256_ORDER = 0xFFFFFFFF00000000FFFFFFFFFFFFFFFFBCE6FAADA7179E84F3B9CAC2FC632551


def names(plan: Plan, secrets: Secrets) -> list[str]:
    wanted = [f"*.apps.{plan.zone}", f"api.{plan.zone}"] if plan.settings.certificates else []
    user_certificate = _given(plan, secrets)
    return user_certificate.covered(wanted) if user_certificate else wanted


def request(plan: Plan, secrets: Secrets, seed: str) -> protocol.Certificates | None:
    given, mode = plan.settings.certificates, plan.settings.certificate_mode
    published = sorted(set(plan.settings.publish.domains)) if plan.settings.publish else []
    if not (given or published):
        return None
    acme, own = None, names(plan, secrets)
    if given and mode == "acme":
        acme = protocol.Acme(
            server=given.server,
            email=given.email or "",
            provider=given.dns_provider or "",
            variables=secrets.acme_credentials,
            resolvers=list(map(str, given.resolvers or _PUBLIC_RESOLVERS)),
            lego=tools.LEGO.request(plan),
        )
    user_certificate = _given(plan, secrets)
    wanted = protocol.Certificates(
        zone=plan.zone,
        names=own,
        published=published,
        acme=acme,
        authority=authority(plan, seed) if mode == "private" else None,
        given=user_certificate.texts() if user_certificate else None,
        covered=user_certificate.covered(own + published) if user_certificate else [],
    )
    if user_certificate and (fault := user_certificate.fault(plan.zone)):
        wanted["fault"] = fault
    return wanted


def authority(plan: Plan, seed: str) -> list[str]:
    """The private CA's certificate and key. The same seed always gives the same bytes.

    The key is P-256, because browsers accept no Ed25519. A name constraint limits the CA to the
    cluster's zone, so it is safe to trust.
    """
    key = ec.derive_private_key(1 + int(seed, 16) % (_P256_ORDER - 1), ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, f"okd-infra {plan.lab_id}")])
    key_id = x509.SubjectKeyIdentifier.from_public_key(key.public_key())
    addresses = [x509.IPAddress(IPv4Network("0.0.0.0/0")), x509.IPAddress(IPv6Network("::/0"))]
    root = (
        x509.CertificateBuilder(issuer_name=name, subject_name=name)
        .public_key(key.public_key())
        .serial_number(int.from_bytes(key_id.digest[:16]))
        .not_valid_before(datetime(2020, 1, 1, tzinfo=UTC))
        .not_valid_after(datetime(2070, 1, 1, tzinfo=UTC))
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(certificates.ca_key_usage(), critical=True)
        .add_extension(x509.NameConstraints([x509.DNSName(plan.zone)], addresses), critical=True)
        .add_extension(key_id, critical=False)
        .sign(key, hashes.SHA256(), ecdsa_deterministic=True)
    )
    pem = formats.Encoding.PEM
    private = key.private_bytes(pem, formats.PrivateFormat.PKCS8, formats.NoEncryption())
    return [root.public_bytes(pem).decode(), private.decode()]


def seed_of(ca_key: str) -> str:
    """The seed that gives this key of the private CA."""
    key = formats.load_pem_private_key(ca_key.encode(), None)
    assert isinstance(key, ec.EllipticCurvePrivateKey)
    return f"{key.private_numbers().private_value - 1:x}"


def _given(plan: Plan, secrets: Secrets) -> GivenCertificate | None:
    """The user's own certificate. None in other modes, and without the secrets, as in `render`."""
    mode = plan.settings.certificate_mode
    if not (mode == "given" and secrets.tls_certificate and secrets.tls_key):
        return None
    found = read(secrets.tls_certificate, secrets.tls_key, plan.settings.cluster.trust_bundle)
    assert not isinstance(found, Problem)  # loading the settings has refused that
    return found
