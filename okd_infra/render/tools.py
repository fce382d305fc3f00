"""The programs that a helper downloads on demand. A mirror serves each as `URL/NAME/FILE`."""

from typing import NamedTuple

from okd_infra.config.dns_providers import LEGO as _LEGO
from okd_infra.onhelper.protocol import Tool
from okd_infra.plan import Plan
from okd_infra.render.downloads import Download

_HELM = "3.19.0"


class Program(NamedTuple):
    version: str
    origin: str  # the folder of both files
    archive: str
    checksums: str
    member: str  # the program's path in the archive

    def downloads(self) -> tuple[Download, Download]:
        name, listed = self.member.rpartition("/")[2], f"{self.origin}/{self.checksums}"
        return (
            Download(f"{name}/{self.checksums}", listed, "checksums"),
            Download(f"{name}/{self.archive}", f"{self.origin}/{self.archive}", checksums=listed),
        )

    def request(self, plan: Plan) -> Tool:
        checksums, archive = (each.url(plan) for each in self.downloads())
        return Tool(version=self.version, archive=archive, checksums=checksums, member=self.member)


HELM = Program(
    _HELM,
    "https://get.helm.sh",
    f"helm-v{_HELM}-linux-amd64.tar.gz",
    f"helm-v{_HELM}-linux-amd64.tar.gz.sha256sum",
    "linux-amd64/helm",
)
LEGO = Program(
    _LEGO,
    f"https://github.com/go-acme/lego/releases/download/v{_LEGO}",
    f"lego_v{_LEGO}_linux_amd64.tar.gz",
    f"lego_{_LEGO}_checksums.txt",
    "lego",
)
