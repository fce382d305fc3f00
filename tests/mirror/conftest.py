"""The internet on loopback, with a small release, and a laptop that has only a stack file."""

import hashlib
import json

import pytest
import yaml
from typer.testing import CliRunner

from okd_infra.cli.commands import command_line
from okd_infra.errors import UserError
from okd_infra.upstream import files, web
from tests.stacks import plan_of, settings
from tests.testbed import tools
from tests.testbed.okd import releases
from tests.testbed.site import authority, charts, downloads, quay
from tests.testbed.site.loopback import LoopbackInternet

VERSION = "4.21.0-okd-scos.11"
FILES, REGISTRY = "https://files.lab.example/okd", "registry.lab.example/okd"
OFFLINE = {"cluster.downloadMirror": FILES, "cluster.offline.registry": REGISTRY}
STORAGE = {"storage": {"a": {"proxmox": "local-lvm", "default": True}, "b": {"nfs": "nas.test:/b"}}}
CLOUD_IMAGE = "helper/cloud.debian.org/images/cloud/trixie/latest/" + downloads.DEBIAN_NAME


class Laptop:
    def __init__(self, directory, internet):
        self.directory, self.internet, self.out = directory, internet, directory / "mirror"
        self.releases = releases.Releases(internet, directory / "releases", "okd", False)
        self.releases.publish(VERSION)
        self.publish_cloud_image(b"image" * 1000)
        quay.publish_defaults(internet)
        charts.publish_drivers(internet)
        checksum = f"{hashlib.sha256(b'helm').hexdigest()}  {charts.HELM.rpartition('/')[2]}\n"
        internet.publish(charts.HELM, b"helm")
        internet.publish(f"{charts.HELM}.sha256sum", checksum.encode())
        self.configure({})

    def publish_cloud_image(self, content):
        self.internet.publish(downloads.DEBIAN_IMAGE, content)
        listed = f"{hashlib.sha512(content).hexdigest()}  {downloads.DEBIAN_NAME}\n"
        self.internet.publish(f"{downloads.DEBIAN_FOLDER}/SHA512SUMS", listed.encode())

    def configure(self, changes):
        self._changes = changes
        config = {f"okd-infra:{key}": value for key, value in settings(changes).items()}
        (self.directory / "Pulumi.lab.yaml").write_text(yaml.safe_dump({"config": config}))

    @property
    def plan(self):
        return plan_of(self._changes)

    def run(self, *arguments):
        """What `okd-infra mirror` printed, and its error if it failed."""
        result = CliRunner().invoke(command_line(), ["mirror", *map(str, arguments)])
        assert isinstance(result.exception, UserError | None), repr(result.exception)
        return result.stdout, str(result.exception or "")

    def fill(self, *arguments, fails=False):
        printed, error = self.run("--out", self.out, "--json", *arguments)
        assert bool(error) == fails, printed + error
        return json.loads(printed)

    def held(self):
        return {str(f.relative_to(self.out)) for f in self.out.rglob("*") if f.is_file()}


def with_status(report, status):
    return {each["path"] for each in report["files"] if each["status"] == status}


@pytest.fixture
def laptop(tmp_path, monkeypatch):
    tools.require(authority.CA_FILE, "genisoimage")
    internet = LoopbackInternet()
    for name, value in (internet.variables | {"GH_TOKEN": "", "GITHUB_TOKEN": ""}).items():
        monkeypatch.setenv(name, value)
    web._trust.cache_clear()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(files, "_PAUSES", (0, 0))
    monkeypatch.setattr(releases, "_client_archive", lambda: b"oc")
    yield Laptop(tmp_path, internet)
    internet.close()
