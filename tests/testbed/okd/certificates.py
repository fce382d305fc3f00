"""Keys, certificates and requests, all as PEM text."""

import datetime
import ipaddress
import ssl
import tempfile

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509 import NameOID


def new_key():
    key = ec.generate_private_key(ec.SECP256R1())
    form = serialization.PrivateFormat.TraditionalOpenSSL
    return key.private_bytes(
        serialization.Encoding.PEM, form, serialization.NoEncryption()
    ).decode()


def signing_request(key, common_name, organizations, names):
    """A name is an address, a URI, an e-mail address or else a DNS name."""
    attributes = [x509.NameAttribute(NameOID.ORGANIZATION_NAME, name) for name in organizations]
    attributes.append(x509.NameAttribute(NameOID.COMMON_NAME, common_name, _validate=False))
    request = x509.CertificateSigningRequestBuilder().subject_name(x509.Name(attributes))
    if names:
        request = request.add_extension(_alternative_names(names), critical=False)
    return _pem(request.sign(_private(key), hashes.SHA256()))


def issue(tls, authority, common_name, *, organization=None, names=()):
    """A certificate and its key in one text, from the `authority` in the installer's files."""
    signer = x509.load_pem_x509_certificate(tls[f"{authority}.crt"].encode())
    key, now = new_key(), datetime.datetime.now(datetime.UTC)
    attributes = {NameOID.ORGANIZATION_NAME: organization, NameOID.COMMON_NAME: common_name}
    subject = [x509.NameAttribute(oid, value) for oid, value in attributes.items() if value]
    key_id = x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key())
    certificate = (
        x509.CertificateBuilder()
        .subject_name(x509.Name(subject))
        .issuer_name(signer.subject)
        .public_key(_private(key).public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - datetime.timedelta(minutes=5))
        .not_valid_after(now + datetime.timedelta(days=30))
        .add_extension(key_id, critical=False)
    )
    if names:
        certificate = certificate.add_extension(_alternative_names(names), critical=False)
    return _pem(certificate.sign(_private(tls[f"{authority}.key"]), hashes.SHA256())) + key


def client_context(authority, identity=None):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(cadata=authority)
    return _with_identity(context, identity) if identity else context


def server_context(identity):
    return _with_identity(ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), identity)


def _with_identity(context, identity):
    with tempfile.NamedTemporaryFile(buffering=0) as file:
        file.write(identity.encode())
        context.load_cert_chain(file.name)
    return context


def _private(key):
    return serialization.load_pem_private_key(key.encode(), None)


def _pem(signed):
    return signed.public_bytes(serialization.Encoding.PEM).decode()


def _alternative_names(names):
    def typed(name):
        if "://" in name:
            return x509.UniformResourceIdentifier(name)
        if "@" in name:
            return x509.RFC822Name(name)
        try:
            return x509.IPAddress(ipaddress.ip_address(name))
        except ValueError:
            return x509.DNSName(name)

    return x509.SubjectAlternativeName([typed(name) for name in names])
