"""The storage driver trusts Proxmox by what the workstation does."""

from pathlib import Path

import certifi
import pytest

from okd_infra.hypervisors.proxmox.api import Untrusted


def hypervisor(lab, *, insecure=False):
    found = lab.access.hypervisor
    found.login["insecure"] = insecure
    return found


def test_it_gets_the_endpoints_ca_and_no_other(make_lab, monkeypatch, tmp_path):
    lab = make_lab("storage.fast.proxmox: local-lvm")
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    assert hypervisor(lab, insecure=True).ca_certificates() == ""
    with pytest.raises(Untrusted):
        hypervisor(lab).ca_certificates()
    own = lab.server.ca_file.read_text()
    (bundle := tmp_path / "bundle.pem").write_text(Path(certifi.where()).read_text() + own)
    monkeypatch.setenv("SSL_CERT_FILE", str(bundle))
    assert hypervisor(lab).ca_certificates() == own


def test_a_stack_without_the_driver_asks_nothing(make_lab):
    assert hypervisor(make_lab()).ca_certificates() == ""
