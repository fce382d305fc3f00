"""The questions of `init` about libvirt's network, with no libvirtd."""

from collections import defaultdict
from ipaddress import IPv4Network

import pytest

from okd_infra.cli.interviews import libvirt
from okd_infra.cli.interviews.questions import Questions
from okd_infra.errors import UserError


def test_a_host_with_no_free_default_network_needs_the_option(monkeypatch):
    monkeypatch.setattr(libvirt, "Virsh", str)
    monkeypatch.setattr(libvirt.pools, "every", lambda _: [])
    monkeypatch.setattr(
        libvirt.networks, "ranges", lambda _: {"a": [IPv4Network("192.168.0.0/16")]}
    )
    flags = defaultdict(lambda: None)
    interview = libvirt.LibvirtInterview(Questions(flags, takes_defaults=True), "qemu:///system")
    with pytest.raises(UserError, match="--network has no default"):
        interview.network()
    flags["network"] = "10.9.0.0/24"
    assert interview.network() == {"cidr": "10.9.0.0/24", "gateway": "10.9.0.1"}
