"""No accepted value of any setting adds a line, a word or a key to a rendered file."""

import copy
import dataclasses
import functools
import json
import operator
import re
import typing

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from okd_infra.config.keys import PLACEHOLDER_PUBLIC_KEY
from okd_infra.config.models import Settings
from okd_infra.config.stackfile import Document
from okd_infra.errors import ConfigError
from okd_infra.plan.load import load
from okd_infra.render import certificates, installer, records
from okd_infra.render import helper as render_helper
from tests.render.stacks import credentials_of

from .stacks import private_key, pull_secret, stack_file, with_credentials

NODE = {"name": "one", "host": "pve", "storage": "fast", "mac": "02:00:00:00:00:01"}
DISKS = {"storage": "fast", "extraDisks": [{"size": "1GiB", "storage": "slow"}]}
OWN = {"existing": True, "installDisk": "/dev/nvme0n1"}
EQUIPMENT = {
    "labels": {"pool": "value"},
    "taints": ["a=b:NoSchedule"],
    "pci": [{"mapping": "gpu"}],
    "nics": [{"bridge": "vmbr1"}],
}
ACME = {"mode": "acme", "email": "me@lab.example", "dnsProvider": "cloudflare"}
OPERATOR = {"operator": "a", "catalog": "b", "channel": "c", "namespace": "d", "after": ["first"]}
STACKS = {
    "cached": stack_file(
        "compact-ha",
        {
            "cluster.installer": "upi",
            "cluster.sshKeys": [f"{PLACEHOLDER_PUBLIC_KEY} a comment"],
            "cluster.proxy.http": "http://me:password@proxy:3128",
            "cluster.proxy.https": "http://me:password@proxy:3128",
            "cluster.proxy.noProxy": ["lab.example"],
            "cluster.trustBundle": certificates.derive(*with_credentials("minimal")).ca,
            "cluster.imageMirrors": [{"source": "quay.io/a", "mirrors": ["mirror:443/a"]}],
            "cluster.downloadMirror": "http://mirror/okd",
            "proxmox.pool": "lab",
            "network.range": "192.168.1.10-192.168.1.99",
            "network.ntpServers": ["time.lab.example"],
            "bootstrapNode": {"host": "pve1", "storage": "fast", "mac": "02:00:00:00:00:02"},
            "workers.pool": {"nodes": [NODE | {"host": "pve1"} | DISKS], **DISKS},
            "helper.imageCache": True,
            "helper.imageUrl": "http://mirror/helper.qcow2",
            "helper.imageSha256": "a" * 64,
            "helper.packageMirror": "http://mirror/debian",
            "finish": {"nfs": True, "admins": ["me"]},
            "backup": {"schedule": "02:30", "to": "nas.lab.example:/tank/backup"},
            "preflight.skip": ["mtu"],
        },
    ).settings,
    "static": stack_file(
        "single-node",
        {
            "proxmox.hosts": ["pve"],
            "dns": {"mode": "external", "servers": ["192.168.90.2"]},
            "controlPlane": {"nodes": [NODE | DISKS], **DISKS},
            "helper.existing": True,
            "helper.hostKey": PLACEHOLDER_PUBLIC_KEY,
            "helper.timezone": "Europe/Warsaw",
            "helper.packages": ["htop"],
            **{f"helper.{key}": NODE[key] for key in ("host", "storage")},
            "helper.mac": "02:00:00:00:00:03",
        },
    ).settings,
    "extras": stack_file(
        "minimal",
        {
            "cluster.capabilities": {"baseline": "vCurrent", "add": ["Ingress"]},
            "cluster.okderatorsTag": "v4.20",
            "dns.records": {"pool": "192.168.40.5"},
            "bootstrapNode": OWN | {"mac": "02:00:00:00:00:02"},
            "controlPlane": EQUIPMENT | {"hosts": ["pve"], "taints": ["a=b:PreferNoSchedule"]},
            "workers.pool": EQUIPMENT | {"hosts": ["pve"], "nodes": [{"name": "one"} | EQUIPMENT]},
            "storage.pool": {"nfs": "nas:/tank", "mountOptions": ["nfsvers=4.1"]},
            "certificates": ACME | {"server": "https://acme/dir", "resolvers": ["192.0.2.1"]},
            "publish.domains": ["shop.example.org"],
            "login.adminGroup": "admins",
            "login.ldap": {"url": "ldaps://ipa/dc=a?uid", "bindDn": "uid=a", "groupsDn": "cn=g"},
            "login.oidc": {"issuer": "https://sso/realm", "clientId": "okd", "scopes": ["email"]},
            "addons.first": {"operator": "first"},
            "addons.pool": OPERATOR | {"chart": "oci://charts/a", "version": "1.0.0"},
            "gitops": {"repo": "https://git/lab.git", "path": "okd"},
            "gitops.knownHosts": [f"git {PLACEHOLDER_PUBLIC_KEY}"],
        },
    ).settings,
    "listed": stack_file(
        "minimal",
        {
            "controlPlane.nodes": [
                {"name": "one"} | EQUIPMENT | {"taints": ["a=b:PreferNoSchedule"]},
                {"name": "two"},
                {"name": "three", "mac": NODE["mac"]} | OWN,
            ],
            "workers.pool.nodes": [{"name": "four", "mac": "02:00:00:00:00:04"} | OWN],
            "storage.pool": {"proxmox": "fast"},
            "cluster.downloadMirror": "http://mirror/okd",
            "cluster.offline.registry": "registry.lab.example:8443/okd",
        },
    ).settings,
    "libvirt": stack_file("libvirt", {"libvirt.bridge": "br0"}).settings,
}
SYNTAX = st.lists(
    st.sampled_from(
        [*"\n\r\t\0\x0b\x85\u2028 #;,:=/\\\"'`$%&|<>{}[]*!?@.-_", "\n- ", ": ", "word"]
    ),
    min_size=1,
    max_size=3,
).map("".join)


def loaded(values, login="me:password"):
    secrets = {"sshPrivateKey": private_key(), "pullSecret": pull_secret({"quay.io": login})}
    stack = load(Document("test", values | secrets))
    return stack.plan, credentials_of(stack.plan, stack.secrets)


@functools.cache
def spelled_out(name):
    """With its defaults written down too."""
    plan, _ = loaded(STACKS[name])
    return plan.settings.model_dump(mode="json", by_alias=True, exclude_none=True)


def texts(value, path=()):
    """The path of each text in a document."""
    if isinstance(value, str):
        yield path
    elif isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from texts(value[key], (*path, key))


def shape(plan, credentials):
    """What is left of the files when names and values are blanked out."""
    files = [*installer.files(plan, credentials)]
    for machine in plan.helpers:
        files += [f for p in render_helper.parts(plan, machine, credentials) for f in p.files]
    contents = [(file.path, file.content) for file in files]
    contents += [("zone", text) for text in records.zones(plan).values()]
    return sorted((blank(path), shape_of(path, content)) for path, content in contents)


def shape_of(path, content):
    if path.endswith((".yaml", ".yml")):
        document = yaml.load(content, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        keys = len(document.get("sshKey", "").splitlines())
        return [str(keys), *map(str, texts(document))]
    if path.endswith(".json"):
        return list(map(str, texts(json.loads(content))))
    if path.endswith(".env"):
        # systemd takes all after the = as it is, but for spaces, quotes and backslashes.
        return [re.sub(r"""=[^\s"'\\]*""", "=", content)]
    return sorted(blank(content).split("\n"))


def blank(text):
    return re.sub(r"[a-zA-Z0-9_.-]+", "x", text)


@functools.cache
def usual_shape(name):
    return shape(*loaded(spelled_out(name)))


def assert_harmless(name, values, **options):
    try:
        plan, credentials = loaded(values, **options)
    except ConfigError:
        return
    assert shape(plan, credentials) == usual_shape(name)


def dotted(path):
    return ".".join(key for key in path if isinstance(key, str))


CASES = {dotted(path): (name, path) for name in STACKS for path in texts(spelled_out(name))}


@pytest.mark.parametrize("key", CASES)
@settings(derandomize=True, max_examples=12, deadline=None, database=None)
@given(syntax=SYNTAX, where=st.integers(0, 4))
def test_a_setting_stays_one_value(key, syntax, where):
    name, (*parents, last) = CASES[key]
    values = copy.deepcopy(spelled_out(name))
    section = functools.reduce(operator.getitem, parents, values)
    cut = len(section[last]) * where // 4
    section[last] = section[last][:cut] + syntax + section[last][cut:]
    assert_harmless(name, values)


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(syntax=SYNTAX)
def test_a_pools_name_and_a_password_stay_one_value(syntax):
    values = spelled_out("cached")
    assert_harmless("cached", values, login=f"me:{syntax}")
    assert_harmless("cached", values | {"workers": {f"a{syntax}": values["workers"]["pool"]}})


def test_every_free_text_setting_is_tried():
    def free_text(annotation, path):
        if annotation is str:
            yield dotted(path)
        elif isinstance(annotation, type) and issubclass(annotation, BaseModel):
            for field in annotation.model_fields.values():
                yield from free_text(field.annotation, (*path, field.alias))
        elif typing.get_origin(annotation) is dict:
            yield from free_text(typing.get_args(annotation)[1], (*path, "pool"))
        else:
            for inner in typing.get_args(annotation):
                yield from free_text(inner, path)

    # These name files or folders that are read, and the names go into no file.
    read = {"cluster.manifests", "addons.pool.manifests", "addons.pool.values"}
    assert set(free_text(Settings, ())) - set(CASES) == read


def test_a_value_that_skipped_validation_would_be_noticed():
    plan, credentials = loaded(spelled_out("cached"))
    network = plan.settings.network.model_copy(update={"ntp_servers": ("time\nallow all",)})
    plan = dataclasses.replace(plan, settings=plan.settings.model_copy(update={"network": network}))
    assert shape(plan, credentials) != usual_shape("cached")
