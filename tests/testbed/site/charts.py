"""The real helm and lego as their makers pack them, and charts in both kinds of repository.

The drivers' charts are outlines. CHARTS_UNDER_TEST names a folder that holds the makers' own.
"""

import hashlib
import io
import json
import os
import tarfile
from pathlib import Path

import yaml

from ..okd.cluster.api import resource
from ..okd.cluster.resources import pod_template
from ..tools import find

HELM = "https://get.helm.sh/helm-v3.19.0-linux-amd64.tar.gz"
LEGO = "https://github.com/go-acme/lego/releases/download/v4.35.2/lego_{}"
DRIVERS = {
    "oci://ghcr.io/sergelogvinov/charts/proxmox-csi-plugin": ("0.5.9", "proxmox-csi"),
    "https://kubernetes-csi.github.io/csi-driver-nfs/csi-driver-nfs": ("4.13.4", "csi-nfs"),
}


def publish_tools(internet):
    lego = LEGO.format("v4.35.2_linux_amd64.tar.gz"), LEGO.format("4.35.2_checksums.txt"), "lego"
    for url, sums, member in ((HELM, f"{HELM}.sha256sum", "linux-amd64/helm"), lego):
        archive = packed({member: Path(find(Path(member).name)).read_bytes()}, level=0)
        internet.publish(url, archive)
        internet.publish(sums, f"{_sha256(archive)}  {url.rpartition('/')[2]}\n".encode())


def publish_drivers(internet):
    for address, (version, prefix) in DRIVERS.items():
        objects = [
            resource(kind, f"{prefix}-{part}", spec=pod_template(f"{prefix}-{part}"))
            for kind, part in (("Deployment", "controller"), ("DaemonSet", "node"))
        ]
        files = {"templates/all.yaml": yaml.safe_dump_all(objects).encode()}
        if real := os.environ.get("CHARTS_UNDER_TEST"):
            top = Path(real, address.rpartition("/")[2])
            files = {str(f.relative_to(top)): f.read_bytes() for f in top.rglob("*") if f.is_file()}
        publish(internet, address, version, files)


def publish(internet, address, version, files):
    folder, _, name = address.rpartition("/")
    about = {"apiVersion": "v2", "name": name, "version": version}
    files = {"Chart.yaml": json.dumps(about).encode(), **files}
    archive = packed({f"{name}/{path}": content for path, content in files.items()})
    if not address.startswith("oci:"):
        internet.publish(url := f"{address}-{version}.tgz", archive)
        index = {
            "apiVersion": "v1",
            "entries": {name: [about | {"urls": [url], "digest": _sha256(archive)}]},
        }
        internet.publish(f"{folder}/index.yaml", json.dumps(index).encode())
        return
    host, _, path = address.removeprefix("oci://").partition("/")
    root = f"https://{host}/v2/{path}"

    def blob(kind, content):
        internet.publish(f"{root}/blobs/sha256:{_sha256(content)}", content)
        described = {"digest": f"sha256:{_sha256(content)}", "size": len(content)}
        return {"mediaType": f"application/vnd.cncf.helm.{kind}", **described}

    config = blob("config.v1+json", json.dumps(about).encode())
    layers = [blob("chart.content.v1.tar+gzip", archive)]
    manifest = json.dumps({"schemaVersion": 2, "config": config, "layers": layers}).encode()
    digest, kind = f"sha256:{_sha256(manifest)}", "application/vnd.oci.image.manifest.v1+json"
    for reference in (version, digest):
        headers = {"Content-Type": kind, "Docker-Content-Digest": digest}
        internet.publish(f"{root}/manifests/{reference}", manifest, headers=headers)


def packed(files, level=6):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz", compresslevel=level) as archive:
        for name, content in files.items():
            (member := tarfile.TarInfo(name)).size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def _sha256(content):
    return hashlib.sha256(content).hexdigest()
