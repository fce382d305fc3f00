"""Keys, certificates and other credentials. No message here repeats a value: it may be secret."""

import base64
import json
import re
import ssl
import warnings
from typing import Annotated

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from pydantic import BeforeValidator

from okd_infra.config.values import ENCRYPTED, parsed_by, text
from okd_infra.errors import Invalid

# A well-formed key for which nobody has the private key.
PLACEHOLDER_PUBLIC_KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI" + "A" * 43
_PLACEHOLDER_BUNDLE = "ENCRYPTED"
_PUTTY = "PuTTY-User-Key-File"
_KEY_IN_LINE = re.compile(r"(?<!\S)((?:ssh|ecdsa|sk)-\S+)\s+AAAA")
_LEAST_RSA_BITS = 2048  # by the default crypto policy of CentOS Stream and RHEL
ANOTHER_KEY = "use another key; ssh-keygen -t ed25519 makes one"
_NEW_KEY = "make one with ssh-keygen -t ed25519 -N '' -f okd-key, and store the file okd-key"
_CERTIFICATE = re.compile(
    r"-----BEGIN CERTIFICATE-----([A-Za-z0-9+/=\s]+)-----END CERTIFICATE-----"
)


def _public_key(value: str) -> str:
    fix = "paste the one line of a .pub file, such as ~/.ssh/id_ed25519.pub"
    if "PRIVATE KEY" in value or _PUTTY in value:
        raise Invalid("is a private key", fix)
    if "BEGIN SSH2 PUBLIC KEY" in value:
        raise Invalid("is not in OpenSSH's format", "paste what ssh-keygen -i -f FILE prints")
    kinds = [found[1] for found in _KEY_IN_LINE.finditer(value)]
    if len(kinds) > 1:
        raise Invalid("holds several keys", "list each as an item of its own")
    if kinds and not value.startswith(kinds[0]):
        raise Invalid("has options or a host name before the key", f"start it at {kinds[0]}")
    if value.startswith("ssh-dss"):
        raise Invalid("is a DSA key, which sshd no longer accepts", ANOTHER_KEY)
    if kinds and "-cert-" in kinds[0]:
        raise Invalid("is a certificate, which sshd does not accept as a key", fix)
    line = " ".join(value.split())
    try:
        if not line.isprintable():
            raise ValueError
        serialization.load_ssh_public_key(line.encode())
    except (ValueError, UnsupportedAlgorithm):
        raise Invalid("is not an SSH public key", fix) from None
    return line


def weakness(public_key: str) -> str | None:
    """Returns a message if the key is too short for the nodes' sshd."""
    if not public_key.startswith("ssh-rsa"):
        return None

    bits = getattr(serialization.load_ssh_public_key(public_key.encode()), "key_size", 0)
    message = f"is an RSA key of {bits} bits, and the nodes' sshd requires {_LEAST_RSA_BITS}"
    return message if bits < _LEAST_RSA_BITS else None


def _host_key(value: str) -> str:
    if value.startswith(("ssh-rsa", "ssh-dss")):
        raise Invalid(
            "is an RSA or DSA key, which Pulumi would verify by SHA-1, and sshd refuses that",
            "paste /etc/ssh/ssh_host_ed25519_key.pub",
        )
    return " ".join(_public_key(value).split()[:2])


def public_half(private_key: str) -> str:
    if _PUTTY in private_key:
        fix = "convert it with puttygen FILE -O private-openssh -o okd-key, and store okd-key"
        raise Invalid("is in PuTTY's format", fix)
    if _KEY_IN_LINE.match(private_key):
        raise Invalid("is a public key", "store the file of the same name without .pub")
    is_openssh = "OPENSSH PRIVATE KEY" in private_key
    load = serialization.load_ssh_private_key if is_openssh else serialization.load_pem_private_key
    try:
        with warnings.catch_warnings(action="ignore"):  # DSA warns, and gets our own message
            key = load(private_key.encode(), None).public_key()
            return key.public_bytes(
                serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH
            ).decode()
    except (TypeError, ValueError, UnsupportedAlgorithm) as error:
        message = "is not an SSH private key"
        if "password" in str(error).lower():
            message = "has a passphrase"
        elif isinstance(error, UnsupportedAlgorithm):
            message = "needs a hardware token, or is of another kind that Pulumi cannot log in with"
        raise Invalid(message, _NEW_KEY) from None


def new_private_key() -> str:
    encoding = (
        serialization.Encoding.PEM,
        serialization.PrivateFormat.OpenSSH,
        serialization.NoEncryption(),
    )
    return Ed25519PrivateKey.generate().private_bytes(*encoding).decode()


def _private_key(value: str) -> str:
    key = value.lstrip("\ufeff").replace("\r\n", "\n") + "\n"
    public = public_half(key)
    try:
        _public_key(public)
    except Invalid as error:
        raise Invalid(str(error), _NEW_KEY) from None
    return key


def strong_private_key(value: str) -> str:
    key = _private_key(value)
    if message := weakness(public_half(key)):
        raise Invalid(message, _NEW_KEY)
    return key


def _trust_bundle(value: str) -> str:
    if value == _PLACEHOLDER_BUNDLE:
        return value

    bodies = _CERTIFICATE.findall(value)
    try:
        if len(bodies) != value.count("-----BEGIN"):
            raise ValueError
        bundle = "".join(ssl.DER_cert_to_PEM_cert(base64.b64decode(body)) for body in bodies)
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=bundle)
    except (ValueError, ssl.SSLError):
        raise Invalid(
            "is not a list of PEM certificates",
            "paste the certificates themselves, after a | that keeps their lines",
        ) from None
    return bundle


def pull_secret(value: str) -> str:
    fix = "store the whole file from console.redhat.com/openshift/install/pull-secret"
    try:
        secret = json.loads(value.lstrip("\ufeff"))
        logins = [
            base64.b64decode(entry["auth"], validate=True) for entry in secret["auths"].values()
        ]
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise Invalid('is not JSON with "auths" that each hold an "auth"', fix) from None
    if not logins or not all(b":" in login for login in logins):
        raise Invalid('needs at least one "auth", each being USER:PASSWORD in base64', fix)
    return json.dumps(secret, separators=(",", ":"))


def api_token(value: str) -> str:
    token = value.removeprefix("PVEAPIToken=")
    if not re.fullmatch(r"[^\s!=]+@[\w.-]+![\w.-]+=[\w-]+", token, re.ASCII):
        raise Invalid(
            "is not a Proxmox API token",
            "write its id and its value together: USER@REALM!NAME=VALUE",
        )
    return token


def _git_login(value: str) -> str:
    if "PRIVATE KEY" in value:
        return _private_key(value)
    if not re.fullmatch(r"[^:\s]+:\S+", value):
        raise Invalid("is neither USER:TOKEN nor a private key", "put the user's name before it")
    return value


def _password(value: object) -> str:
    password = "ENCRYPTED" if value is ENCRYPTED else text(value)
    if not 8 <= len(password.encode()) <= 72 or not password.isprintable():
        raise Invalid("is not 8 to 72 bytes of printable text", "choose another password")
    return password


PublicKey = Annotated[str, parsed_by(_public_key, if_encrypted=PLACEHOLDER_PUBLIC_KEY)]
HostKey = Annotated[str, parsed_by(_host_key, if_encrypted=PLACEHOLDER_PUBLIC_KEY)]
PrivateKey = Annotated[str, parsed_by(_private_key)]
TrustBundle = Annotated[str, parsed_by(_trust_bundle, if_encrypted=_PLACEHOLDER_BUNDLE)]
PullSecret = Annotated[str, parsed_by(pull_secret)]
ApiToken = Annotated[str, parsed_by(api_token)]
GitLogin = Annotated[str, parsed_by(_git_login)]
Password = Annotated[str, BeforeValidator(_password)]
