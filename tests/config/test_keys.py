"""Keys that would not log in are refused at once, each for its own reason."""

import pytest
from cryptography.hazmat.primitives import serialization as formats
from cryptography.hazmat.primitives.asymmetric import dsa, ec, ed25519, rsa

from okd_infra.config.stackfile import Document
from tests.stacks import plan_of, problems_of, settings

KEYS = {
    "dsa": dsa.generate_private_key(1024),
    "rsa-1024": rsa.generate_private_key(65537, 1024),
    "rsa-2048": rsa.generate_private_key(65537, 2048),
    "ecdsa": ec.generate_private_key(ec.SECP256R1()),
    "ed25519": ed25519.Ed25519PrivateKey.generate(),
}
pytestmark = pytest.mark.filterwarnings("ignore:SSH DSA")


def private(name, form=formats.PrivateFormat.OpenSSH):
    return KEYS[name].private_bytes(formats.Encoding.PEM, form, formats.NoEncryption()).decode()


def public(name):
    key = KEYS[name].public_key()
    return key.public_bytes(formats.Encoding.OpenSSH, formats.PublicFormat.OpenSSH).decode()


def said(key, value):
    return [problem.message for problem in problems_of(Document("stack", settings({key: value})))]


@pytest.mark.parametrize("name", ["rsa-2048", "ecdsa", "ed25519"])
def test_what_sshd_takes_is_accepted(name):
    assert said("sshPrivateKey", private(name)) == []
    assert said("cluster.sshKeys", public(name).replace(" ", "\t") + " me, at home") == []


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("dsa", "is a DSA key, which sshd no longer accepts"),
        ("rsa-1024", "is an RSA key of 1024 bits, and the nodes' sshd requires 2048"),
    ],
)
def test_a_weak_key_gets_one_message_and_no_python_warning(name, reason, recwarn):
    forms = [private(name), private(name, formats.PrivateFormat.TraditionalOpenSSL)]
    line = public(name)
    recwarn.clear()
    assert [said("sshPrivateKey", form) for form in forms] == [[reason], [reason]]
    assert said("cluster.sshKeys", line) == [reason]
    assert not recwarn


@pytest.mark.parametrize(
    ("key", "value", "reason"),
    [
        ("sshPrivateKey", "{key}", "is a public key"),
        ("sshPrivateKey", "PuTTY-User-Key-File-3: ssh-ed25519", "is in PuTTY's format"),
        ("cluster.sshKeys", "{key} a {key} b", "holds several keys"),
        ("cluster.sshKeys", "no-pty {key}", "has options or a host name before the key"),
        ("cluster.sshKeys", "---- BEGIN SSH2 PUBLIC KEY ----", "is not in OpenSSH's format"),
        ("cluster.sshKeys", "{private}", "is a private key"),
    ],
)
def test_a_key_in_another_form_is_named_as_that(key, value, reason):
    assert said(key, value.format(key=public("ed25519"), private=private("ed25519"))) == [reason]


def test_keys_may_be_pasted_one_a_line():
    keys = (public("ecdsa"), public("ed25519"))
    assert plan_of({"cluster.sshKeys": "\n".join(keys) + "\n"}).settings.cluster.ssh_keys == keys
