"""Keys, certificates and other credentials. No message here repeats a value: it may be secret."""

import base64
import json
import re
from typing import Annotated

from okd_infra.config.problems import Invalid
from okd_infra.config.values import parsed_by

# A well-formed key that nobody holds the other half of.
PLACEHOLDER_PUBLIC_KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI" + "A" * 43
_PLACEHOLDER_BUNDLE = "ENCRYPTED"
_CERTIFICATE = re.compile(
    r"-----BEGIN CERTIFICATE-----([A-Za-z0-9+/=\s]+)-----END CERTIFICATE-----"
)


def _public_key(value: str) -> str:
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.serialization import load_ssh_public_key

    fix = "paste the one line of a .pub file, such as ~/.ssh/id_ed25519.pub"
    if "PRIVATE KEY" in value:
        raise Invalid("is a private key", fix)
    try:
        if not value.isprintable():
            raise ValueError
        load_ssh_public_key(value.encode())
    except (ValueError, UnsupportedAlgorithm):
        raise Invalid("is not an SSH public key", fix) from None
    return " ".join(value.split())


def _host_key(value: str) -> str:
    key = " ".join(_public_key(value).split()[:2])
    if key.startswith("ssh-rsa"):
        raise Invalid(
            "is an RSA key, which Pulumi would verify by SHA-1, and sshd refuses that",
            "paste /etc/ssh/ssh_host_ed25519_key.pub",
        )
    return key


def public_half(private_key: str) -> str:
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives import serialization as formats

    fix = "make one with ssh-keygen -t ed25519 -N '' -f okd-key, and store the file okd-key"
    is_openssh = "OPENSSH PRIVATE KEY" in private_key
    load = formats.load_ssh_private_key if is_openssh else formats.load_pem_private_key
    try:
        key = load(private_key.encode(), None).public_key()
        return key.public_bytes(formats.Encoding.OpenSSH, formats.PublicFormat.OpenSSH).decode()
    except (TypeError, ValueError, UnsupportedAlgorithm) as error:
        is_locked = "password" in str(error).lower()
        raise Invalid(
            "has a passphrase" if is_locked else "is not an SSH private key", fix
        ) from None


def private_key(value: str) -> str:
    key = value.lstrip("\ufeff").replace("\r\n", "\n") + "\n"
    public_half(key)
    return key


def _trust_bundle(value: str) -> str:
    if value == _PLACEHOLDER_BUNDLE:
        return value
    import ssl  # slow, and few stacks have a bundle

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


def _password(value: str) -> str:
    if not 8 <= len(value.encode()) <= 72 or not value.isprintable():
        raise Invalid("is not 8 to 72 printable characters long", "choose another password")
    return value


PublicKey = Annotated[str, parsed_by(_public_key, if_encrypted=PLACEHOLDER_PUBLIC_KEY)]
HostKey = Annotated[str, parsed_by(_host_key, if_encrypted=PLACEHOLDER_PUBLIC_KEY)]
PrivateKey = Annotated[str, parsed_by(private_key)]
TrustBundle = Annotated[str, parsed_by(_trust_bundle, if_encrypted=_PLACEHOLDER_BUNDLE)]
PullSecret = Annotated[str, parsed_by(pull_secret)]
ApiToken = Annotated[str, parsed_by(api_token)]
Password = Annotated[str, parsed_by(_password, if_encrypted="ENCRYPTED")]
