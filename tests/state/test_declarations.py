"""Every setting says how it may change, and an edit of any setting shows in the list."""

import copy
from typing import Literal, get_args, get_origin

import pytest

from okd_infra.config import models
from okd_infra.config.keys import new_private_key, public_half
from okd_infra.config.on_change import declared_on
from okd_infra.config.parsing import parse
from okd_infra.plan import Plan
from okd_infra.render import serving
from okd_infra.state import facts, pending
from okd_infra.state.changes import between
from okd_infra.state.resolve import StoredPlan
from tests.config.test_mistakes import CASES as MISTAKES
from tests.reference import describe, sections, settings_of
from tests.stacks import plan_of, settings

# The setting that holds one of these declares for all of it.
PARTS = models.ImageMirror, models.Capabilities, models.ExtraDisk, models.PciDevice, models.Nic
PUBLIC_KEY = public_half(new_private_key())
EVERY_SECTION = settings("""
    libvirt.uri: 'qemu:///system', cluster.proxy: {}, cluster.offline.registry: m.test,
    backup: {}, certificates.mode: acme,
    publish.domains: [a.test], gitops.repo: 'https://git.test/a.git', addons.x: {},
    login: {ldap: {url: 'ldaps://ipa/dc=a'}, oidc: {issuer: 'https://sso.test', clientId: a}},
    storage: {x: {}, y: {}}, workers.x: {count: 1}, alerts: {}
""")
# Each replaces the above for the settings below its key.
OTHER_LAYOUTS = {
    "controlPlane.nodes[]": {"controlPlane": {"nodes": [{"name": "n1"}]}},
    "workers.NAME.nodes[]": {"workers": {"x": {"nodes": [{"name": "n1"}]}}},
}
BY_KIND = {
    "address": "192.168.7.99",
    "domain": "other.test",
    "duration": "7m",
    "endpoint": "other.test",
    "export": "nas:/other",
    "host": "other.test",
    "key": PUBLIC_KEY,
    "MAC": "02:00:00:00:00:99",
    "name": "other",
    "network": "10.99.0.0/16",
    "path": "other",
    "range": "192.168.7.100-192.168.7.139",
    "release": "4.22.0-okd-scos.7",
    "repository": "other.test/okd",
    "size": "300GiB",
    "text": "other",
    "URL": "https://other.test",
    "values": {"a": 1},
}
BY_NAME = {
    "bindDn": "cn=other",
    "capabilities": {"baseline": "None"},
    "chart": "oci://other.test/chart",
    "email": "a@other.test",
    "extraDisks": [{"size": "5GiB"}],
    "groupsDn": "cn=other",
    "imageMirrors": [{"source": "quay.io/okd", "mirrors": ["m.test/okd"]}],
    "imageSha256": "a" * 64,
    "installDisk": "/dev/sdb",
    "issuer": "https://other.test",
    "jumpHost": "me@other.test",
    "knownHosts": [f"other.test {PUBLIC_KEY}"],
    "labels": {"a": "b"},
    "nics": [{"bridge": "vmbr1"}],
    "nodes": [{"name": "n1"}, {"name": "n2"}, {"name": "n3"}],
    "pci": [{"mapping": "gpu"}],
    "records": {"other.test": "api"},
    "repo": "https://other.test/a.git",
    "schedule": "weekly",
    "taints": ["a:NoSchedule"],
    "timezone": "Europe/Paris",
    "uri": "qemu+ssh://me@other.test/system",
    "url": "ldaps://other/dc=a",
}


def is_section(setting):
    return describe(setting.annotation)[0] in ("section", "section by name")


LEAVES = {
    f"{key}.{setting.name}".lstrip("."): (key, setting)
    for key, model in sections()
    if model not in PARTS
    for setting in settings_of(model)
    if setting.name in BY_NAME or not is_section(setting)
}


def test_every_setting_declares_how_it_may_change():
    every = [model for _, model in sections() if model not in PARTS]
    undeclared = [
        f"{model.__name__}.{setting.name}"
        for model in [*every, models.Secrets]
        for setting in settings_of(model)
        # A section that is always there changes only by its settings.
        if not (describe(setting.annotation)[0] == "section" and setting.field.default is not None)
        if not declared_on(setting.field)
    ]
    assert undeclared == []


def other_value(setting):
    kind = describe(setting.annotation)[0].removeprefix("list of ")
    base = next(iter(get_args(setting.annotation)), None)
    if setting.name in BY_NAME:
        return BY_NAME[setting.name]
    if get_origin(base) is Literal:
        taken = setting.field.default, "acme", "helper"
        return next(choice for choice in get_args(base) if choice not in taken)
    if base is int and kind not in BY_KIND:
        return min(int(kind.split()[0]) + 5, int(kind.split()[-1]))
    if kind == "PEM":
        return serving.authority(plan_of(), "00" * 64)[0]
    return not setting.field.default if kind == "flag" else BY_KIND[kind]


def unchecked_plan(values):
    """No rule between settings is asked, so that each can be edited alone."""
    parsed, problems, _ = parse(models.Settings, values)
    assert problems == []
    return Plan(parsed)


def section_at(values, key):
    for part in filter(None, key.replace("NAME", "x").split(".")):
        values = values[part[:-2]][0] if part.endswith("[]") else values.setdefault(part, {})
    return values


@pytest.mark.parametrize("key", LEAVES)
def test_an_edit_of_any_setting_is_listed_with_an_effect(key):
    section, setting = LEAVES[key]
    before = copy.deepcopy(EVERY_SECTION | OTHER_LAYOUTS.get(section, {}))
    if setting.name == "installDisk":
        section_at(before, section).update(existing=True, installDisk="/dev/sda")
    after = copy.deepcopy(before)
    section_at(after, section)[setting.name] = other_value(setting)

    found = between(unchecked_plan(before), unchecked_plan(after))
    wanted = key.replace("NAME", "x").replace("[]", "[0]")
    if key.endswith("nodes[].name"):  # another name is another node
        wanted = wanted.removesuffix("[0].name")
    [change] = [each for each in found if each.setting.startswith(wanted)]
    assert all(change.effects) and "{" not in "".join(change.effects)


def test_the_stored_facts_keep_their_keys_and_digests():
    """The expected values are what release 0.2.0 computes."""
    plan = plan_of(
        "cluster.proxy: {http: 'http://me:pw@p.test:3128', noProxy: [a.test]}, "
        "cluster.imageMirrors: [{source: quay.io/okd, mirrors: [m.test/okd]}], "
        f"cluster.sshKeys: [ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI{'A' * 43}]"
    )
    assert facts.install_only(plan, "key") == {
        "cluster.version": "fb721b293668407b",
        "cluster.proxy": "37bbe6342147b0e6",
        "cluster.trustBundle": "1d8fc6ceb1f94c63",
        "cluster.imageMirrors": "330f5a4decfb6bf7",
        "cluster.offline": facts.digest(None),  # a key that a record lacks counts as unchanged
        "cluster.manifests": "cf1cbb66a638b486",
        "cluster.sshKeys": "8903c72cd9fe0263",
        "helper.imageCache": "456e2e3fa05ee1e2",
        "sshPrivateKey": "f9ba5f51eeb2e314",
    }
    assert facts.frozen_settings(plan) == {
        "cluster.name": "okd",
        "cluster.baseDomain": "lab.test",
        "cluster.distribution": "okd",
        "cluster.installer": "upi",
        "cluster.boot": "pxe",
        "cluster.podNetwork": "10.128.0.0/14",
        "cluster.hostPrefix": "23",
        "cluster.serviceNetwork": "172.30.0.0/16",
        "network.cidr": "192.168.7.0/24",
        "network.gateway": "192.168.7.1",
        "network.addressing": "dhcp",
        "network.mtu": "1500",
        "proxmox.firmware": "bios",
        "helper.existing": "false",
        "loadBalancer": "outside it",
        "controlPlane.count": "3",
        "controlPlane.nodes": "control-plane-1, control-plane-2, control-plane-3",
    }


def test_no_mistake_in_the_stack_file_keeps_a_command_from_the_deployed_cluster():
    applied = StoredPlan.of(plan_of("workers.a.count: 2"))
    for mistake in MISTAKES:
        deployed, _ = pending.compare(applied, settings(mistake))
        assert deployed.settings["workers"] == applied.settings["workers"]
