"""The example stacks, with changes."""

import base64
import functools
import json
from dataclasses import replace
from datetime import datetime

from cryptography import x509
from cryptography.hazmat.primitives import serialization as formats
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from okd_infra.config.stackfile import read_stack_file
from okd_infra.plan.load import load
from okd_infra.render.credentials import Credentials
from okd_infra.state.migrate import keys_from_ssh_key
from tests.testbed.stack_file import StackFile
from tests.testbed.tools import CHECKOUT

# Each example as it is, and one with the files that none of them has.
LABS = {path.stem: (path.stem, {}) for path in sorted((CHECKOUT / "examples").glob("*.yaml"))}
LABS["extras"] = (
    "minimal",
    {
        "cluster.proxy.https": "http://me:password@proxy.lab.example:3128",
        "cluster.imageMirrors": [{"source": "docker.io", "mirrors": ["mirror.lab.example/hub"]}],
        "loadBalancer": {"mode": "external", "vip": "192.168.40.5"},
        "helper.imageCache": True,
        "finish.nfs": True,
    },
)


def stack_file(example, changes=None):
    """`changes` are by dotted key."""
    stack = StackFile(CHECKOUT / "examples" / f"{example}.yaml")
    for key, value in (changes or {}).items():
        stack.set(key, value)
    return stack


def document(example, settings):
    """As if it lay among the examples, whose add-ons name folders beside them."""
    return replace(read_stack_file(CHECKOUT / "examples" / f"{example}.yaml"), values=settings)


def plan_of(example, changes=None):
    return load(document(example, stack_file(example, changes).settings)).plan


def with_credentials(example, changes=None):
    """The plan, and credentials as `pulumi up` would have them."""
    settings = {"sshPrivateKey": private_key(), **stack_file(example, changes).settings}
    stack = load(document(example, settings))
    return stack.plan, credentials_of(stack.plan, stack.secrets)


def credentials_of(plan, secrets):
    """With a seed that follows from the key, so that each run renders the same bytes."""
    return Credentials.of(plan, secrets, keys_from_ssh_key(secrets.ssh_private_key, plan.zone))


@functools.cache
def private_key(seed=0):
    key = Ed25519PrivateKey.from_private_bytes(bytes([seed]) * 32)
    pem = key.private_bytes(
        formats.Encoding.PEM, formats.PrivateFormat.PKCS8, formats.NoEncryption()
    )
    return pem.decode()


@functools.cache
def authority(name):
    """A certificate authority's certificate, in PEM."""
    key = Ed25519PrivateKey.from_private_bytes(bytes(32))
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    dates = datetime(2020, 1, 1), datetime(2120, 1, 1)
    builder = x509.CertificateBuilder(subject, subject, key.public_key(), 1, *dates)
    builder = builder.add_extension(x509.BasicConstraints(True, None), critical=True)
    return builder.sign(key, None).public_bytes(formats.Encoding.PEM).decode()


def pull_secret(logins):
    """From `USER:PASSWORD` by registry."""
    encoded = {name: base64.b64encode(login.encode()).decode() for name, login in logins.items()}
    return json.dumps({"auths": {name: {"auth": auth} for name, auth in encoded.items()}})


def on_the_bed(changes=None):
    """A bootstrap node, three masters and one helper, at the addresses of compact-ha."""
    single = {"cluster.installer": "upi", "helper.count": 1, "loadBalancer.vip": None}
    return with_credentials("compact-ha", single | (changes or {}))
