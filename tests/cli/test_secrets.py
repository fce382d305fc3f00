"""Secrets on the workstation: out of support archives, and into private files."""

import base64
import json
import os

import pytest

from okd_infra.config.models import Secrets
from okd_infra.config.values import ENCRYPTED
from okd_infra.errors import UserError
from okd_infra.operations import redaction
from okd_infra.operations.private_files import private_file
from okd_infra.operations.redaction import redacted

LOGIN = base64.b64encode(b"robot:registry-password").decode()
SECRETS = Secrets.model_validate(
    {
        "proxmoxToken": "okd@pve!infra=token-value",
        "pullSecret": json.dumps({"auths": {"quay.io": {"auth": LOGIN}}}),
        "adminPasswords": {"ada": "password", "bob": "password (longer)"},
    }
)


def pem(kind, line_end="\n"):
    return line_end.join([f"-----BEGIN {kind}-----", "AAAA", f"-----END {kind}-----"])


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("PVEAPIToken=okd@pve!infra=token-value", "PVEAPIToken=okd@pve!infra=[secret]"),
        (f'{{"auth": "{LOGIN}"}}', '{"auth": "[secret]"}'),
        ("login robot:registry-password failed", "login robot:[secret] failed"),
        ("password (longer), password", "[secret], [secret]"),
        ("via http://me:p%40ss@proxy:3128/ now", "via http://[secret]@proxy:3128/ now"),
        ("http://me:p@ss@proxy:3128", "http://[secret]@proxy:3128"),
        (f"{pem('OPENSSH PRIVATE KEY')} and {pem('PRIVATE KEY')}", "[secret] and [secret]"),
        (pem("EC PRIVATE KEY", r"\n"), "[secret]"),
    ],
)
def test_a_secret_is_masked_in_each_of_its_forms(text, shown):
    assert redacted(text, SECRETS) == shown


@pytest.mark.parametrize("secrets", [SECRETS, Secrets()])
def test_what_is_no_secret_stays(secrets):
    text = f"docker://quay.io/okd/release@sha256:ab core@node\n{pem('CERTIFICATE')}"
    assert redacted(text, secrets) == text


def test_whatever_pulumi_encrypts_is_masked_by_its_value_and_by_its_place():
    login = {"oidc": {"clientId": 'the "client" é', "issuer": "https://sso"}}
    config = {
        "okd-infra:login": {"secret": True, "value": json.dumps(login)},
        "okd-infra:gitops": {"secret": True, "value": '{"repo": "from an environment"}'},
        "okd-infra:cluster": {"secret": False, "value": '{"name": "plain"}'},
        "program:token": {"secret": True, "value": "the program's own"},
    }
    written = {"login": {"oidc": {"clientId": ENCRYPTED, "issuer": "https://sso"}}}
    encrypted = redaction.encrypted_values(config, written)
    logged = json.dumps([login["oidc"], "from an environment", "plain", "the program's own"])
    oidc = {"clientId": "[secret]", "issuer": "https://sso"}
    shown = [oidc, "[secret]", "plain", "[secret]"]
    assert json.loads(redacted(logged, Secrets(), encrypted.values())) == shown

    deployed = {
        "login": {"oidc": {"clientId": "an earlier one", "issuer": "https://sso"}},
        "addons": {"v": {"version": "1", "values": {"users": [{"pin": 12}]}}},
    }
    assert redaction.masked_settings(deployed, encrypted) == {
        "login": {"oidc": oidc},
        "addons": {"v": {"version": "1", "values": {"users": [{"pin": "[secret]"}]}}},
    }


def test_a_private_file_is_private_from_its_first_byte(tmp_path):
    path = tmp_path / "kubeconfig"
    path.write_text("old")
    path.chmod(0o644)
    with private_file(path) as file:
        assert os.fstat(file.fileno()).st_mode & 0o777 == 0o600
        file.write(b"new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)
    assert list(tmp_path.iterdir()) == [path]


def test_an_interrupted_write_keeps_the_old_file_and_leaves_no_other(tmp_path):
    path = tmp_path / "etcd.tar"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), private_file(path) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert [found.read_text() for found in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("name", ["missing/kubeconfig", "folder"])
def test_a_place_that_cannot_be_written_is_a_message(tmp_path, name):
    (tmp_path / "folder").mkdir()
    with pytest.raises(UserError, match="choose another --out"), private_file(tmp_path / name):
        pass
    assert [found.name for found in tmp_path.iterdir()] == ["folder"]
