"""The programs that a helper downloads on demand. A mirror serves each as `URL/NAME/FILE`."""

from okd_infra.config.dns_providers import LEGO
from okd_infra.onhelper.protocol import Tool
from okd_infra.plan import Plan

HELM = "3.19.0"


def helm(plan: Plan) -> Tool:
    archive = f"{_folder(plan, 'helm', 'https://get.helm.sh')}/helm-v{HELM}-linux-amd64.tar.gz"
    checksums = f"{archive}.sha256sum"
    return Tool(version=HELM, archive=archive, checksums=checksums, member="linux-amd64/helm")


def lego(plan: Plan) -> Tool:
    folder = _folder(plan, "lego", f"https://github.com/go-acme/lego/releases/download/v{LEGO}")
    archive = f"{folder}/lego_v{LEGO}_linux_amd64.tar.gz"
    checksums = f"{folder}/lego_{LEGO}_checksums.txt"
    return Tool(version=LEGO, archive=archive, checksums=checksums, member="lego")


def _folder(plan: Plan, name: str, origin: str) -> str:
    mirror = plan.settings.cluster.download_mirror
    return f"{mirror}/{name}" if mirror else origin
