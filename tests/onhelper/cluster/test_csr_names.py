"""Reading the names in a CSR. A damaged one must not crash the approver."""

import base64

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding
from cryptography.x509 import NameOID
from hypothesis import given, settings
from hypothesis import strategies as st

from okd_infra.onhelper.cluster import csr

KEY = ec.derive_private_key(1234, ec.SECP256R1())
KINDS = [NameOID.COMMON_NAME, NameOID.ORGANIZATION_NAME, NameOID.ORGANIZATIONAL_UNIT_NAME]
ATTRIBUTES = st.builds(x509.NameAttribute, st.sampled_from(KINDS), st.text(min_size=1, max_size=16))
HOSTS = st.text("abXY01.-*", min_size=1, max_size=200)
ALTERNATIVES = st.one_of(
    HOSTS.map(x509.DNSName),
    st.ip_addresses().map(x509.IPAddress),
    st.sampled_from([x509.RFC822Name("a@b.test"), x509.UniformResourceIdentifier("spiffe://a")]),
)
MALFORMED = "it is not a well-formed request for one name"
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)


def request_for(groups, alternatives, *, critical=False):
    subject = x509.Name(map(x509.RelativeDistinguishedName, groups))
    builder = x509.CertificateSigningRequestBuilder().subject_name(subject)
    builder = builder.add_extension(x509.BasicConstraints(False, None), critical=True)
    if alternatives:
        builder = builder.add_extension(x509.SubjectAlternativeName(alternatives), critical)
    builder = builder.add_attribute(x509.oid.AttributeOID.CHALLENGE_PASSWORD, b"unrelated")
    return builder.sign(KEY, hashes.SHA256(), ecdsa_deterministic=True)


def armoured(der):
    label = b"CERTIFICATE REQUEST-----\n"
    return b"-----BEGIN " + label + base64.encodebytes(der) + b"-----END " + label


SAMPLE = request_for(
    [[x509.NameAttribute(NameOID.COMMON_NAME, "system:node:w-1")]], [x509.DNSName("w-1")]
).public_bytes(Encoding.DER)


@seeded
@given(
    groups=st.lists(st.sets(ATTRIBUTES, min_size=1, max_size=2), max_size=4),
    alternatives=st.lists(ALTERNATIVES, max_size=5),
    critical=st.booleans(),
)
def test_it_reads_the_names_that_were_written(groups, alternatives, critical):
    pem = request_for(groups, alternatives, critical=critical).public_bytes(Encoding.PEM)
    written = [attribute for group in groups for attribute in group]
    common = [entry.value for entry in written if entry.oid == KINDS[0]]
    if len(common) != 1:
        with pytest.raises(ValueError):
            csr._names_in(pem)
        return
    hosts = [name.value.lower() for name in alternatives if isinstance(name, x509.DNSName)]
    addresses = [str(name.value) for name in alternatives if isinstance(name, x509.IPAddress)]
    names = csr._names_in(pem)
    assert [names.common] == common
    assert sorted(names.organisations) == sorted(e.value for e in written if e.oid == KINDS[1])
    assert (names.hosts, names.addresses) == (set(hosts), set(addresses))
    assert names.has_other_kinds == (len(hosts + addresses) < len(alternatives))


def objection(pem):
    spec = {"request": base64.b64encode(pem), "signerName": csr.CLIENT}
    return csr.review({"spec": spec}, {"zone": "lab.test", "nodes": []}, ready=()).objection


@pytest.mark.filterwarnings("ignore")
def test_a_changed_byte_gives_a_verdict():
    found = {
        objection(armoured(SAMPLE[:position] + bytes([byte]) + SAMPLE[position + 1 :]))
        for position in range(len(SAMPLE))
        for byte in (0, 1, 3, 0x30, 0x7F, 0x80, 0x82, 0x87, 0xA3, 0xFF)
    }
    assert found == {MALFORMED, "no planned node has that name"}


def test_a_part_of_a_request_or_more_than_one_is_refused():
    for der in (*(SAMPLE[:size] for size in range(len(SAMPLE))), SAMPLE * 2):
        assert objection(armoured(der)) == MALFORMED
    assert objection(armoured(SAMPLE) * 2) == MALFORMED


def test_microsofts_extension_request_is_refused_because_the_signer_ignores_it():
    builder = x509.CertificateSigningRequestBuilder(x509.Name.from_rfc4514_string("CN=w-1"))
    builder = builder.add_attribute(x509.ObjectIdentifier("1.3.6.1.4.1.311.2.1.14"), b"")
    with pytest.raises(ValueError, match="the signer ignores"):
        csr._names_in(builder.sign(KEY, hashes.SHA256()).public_bytes(Encoding.PEM))
