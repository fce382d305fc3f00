"""A release's downloads, at the URLs and in the layout of the real ones."""

import contextlib
import gzip
import hashlib
import io
import json
import os
import tarfile
import zipfile
from pathlib import Path

from ..site import quay
from ..site.internet import Page
from ..tools import TOOLS, find
from . import update_services
from .boot_image import BootImage
from .release_lists import ReleaseLists

INSTALLER = Path(__file__).with_name("installer")
README = b"This is the rehearsal lab's stand-in for a release.\n"
SIGNATURE_STORES = {
    True: "https://storage.googleapis.com/openshift-ci-release/releases/signatures/openshift/release",
    False: "https://mirror.openshift.com/pub/openshift-v4/signatures/openshift/release",
}
OKD_KEY = (
    "https://raw.githubusercontent.com/openshift/cluster-update-keys/master/keys/"
    "verifier-public-key-openshift-ci-4"
)


class Releases:
    """A test may change these of `releases[VERSION]`:

    is_listed  whether the update services know it
    risks      its known risks, each made by `update_services.risk`
    signed     which of its `announced` image and its `amd64` one have a signature
    """

    def __init__(self, internet, directory, distribution, bootable):
        self._internet = internet
        self._directory = directory
        self._is_okd = distribution == "okd"
        self._bootable = bootable
        self.boot_images = {}
        self.payloads = {}  # each release by the digests of its images
        self.downloads = {}  # the content of each by its real URL, to fill a mirror from
        update_services.publish(internet, self.payloads)
        internet.publish(OKD_KEY, b"-----BEGIN PGP PUBLIC KEY BLOCK-----\n")
        self.lists = ReleaseLists(internet, self.payloads)

    def __getitem__(self, version):
        return next(each for each in self.payloads.values() if each["version"] == version)

    def publish(self, version):
        major, minor = map(int, version.split(".")[:2])
        is_el10 = (major, minor) >= ((4, 20) if self._is_okd else (5, 0))
        image = BootImage(self._directory / version, version, self._is_okd, is_el10, self._bootable)
        self.boot_images[version] = image
        self.downloads |= image.downloads
        for url, path in image.downloads.items():
            self._internet.publish(url, path)

        if self._is_okd:
            folder = f"https://github.com/okd-project/okd/releases/download/{version}"
            payload = f"quay.io/okd/scos-release:{version}"
        else:
            mirror = f"https://mirror.openshift.com/pub/openshift-v{major}"
            kind = "ocp-dev-preview" if "-ec." in version else "ocp"
            folder = f"{mirror}/x86_64/clients/{kind}/{version}"
            payload = f"quay.io/openshift-release-dev/ocp-release:{version}-x86_64"
        release = {"version": version, "image": payload, "stream": image.stream()}
        installer = _installer_archive(release | {"okd": self._is_okd})
        pinned = self._push(release)
        client = _client_archive()
        files = {
            f"openshift-client-linux-{version}.tar.gz": client,
            f"openshift-install-linux-{version}.tar.gz": installer,
            "release.txt": f"Name: {version}\nPull From: {pinned}\n".encode(),
        }
        sums = "".join(f"{_sha256(content)}  {name}\n" for name, content in files.items())
        for name, content in (files | {"sha256sum.txt": sums.encode()}).items():
            url = f"{folder}/{name}"
            self.downloads[url] = content
            if self._is_okd:
                asset = f"https://release-assets.githubusercontent.com/{version}/{name}"
                self._internet.publish(url, status=302, headers={"Location": asset})
                url = asset
            self._internet.publish(url, content)

    def _push(self, release):
        """Returns the image that is announced. OKD's is a manifest list."""
        repository, version = release["image"].rpartition(":")[0], release["version"]
        name = repository.removeprefix("quay.io/")
        announced = amd64 = quay.publish_image(self._internet, name, version)
        if self._is_okd:
            arm64 = quay.publish_image(self._internet, name, version, "arm64")
            announced = quay.publish_list(self._internet, name, [arm64, amd64])
        images = {"announced": announced["digest"], "amd64": amd64["digest"]}
        release |= {key: f"{repository}@{digest}" for key, digest in images.items()}
        release |= {"is_listed": True, "risks": [], "signed": set(images), "store": self._internet}
        for digest in images.values():
            url = f"{SIGNATURE_STORES[self._is_okd]}/{digest.replace(':', '=')}/signature-1"
            self._internet.answer(url, lambda _, digest=digest: _signature_page(release, digest))
        self.payloads |= dict.fromkeys(images.values(), release)
        return release["announced"]

    def is_kernel(self, content):
        return any(image.kernel == content for image in self.boot_images.values())


def _signature_page(release, digest):
    is_signed = any(release[image].endswith(digest) for image in release["signed"])
    return Page(update_services.signature(digest)) if is_signed else Page(b"not found\n", 404)


def _sha256(content):
    if isinstance(content, bytes):
        return hashlib.sha256(content).hexdigest()
    with content.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _add(archive, name, content, mode):
    member = tarfile.TarInfo(name)
    member.size, member.mode = len(content), mode
    archive.addfile(member, io.BytesIO(content))


def _embedded_streams(release):
    """The real one holds each file of data/data gzipped, with the other systems' streams too."""
    own, text = "scos" if release["okd"] else "rhcos", json.dumps(release["stream"])
    return {
        system: json.loads(text.replace(f"/{own}-", f"/{system}-"))
        for system in ("fedora-coreos", "rhcos", "scos")
    }


def _installer_archive(release):
    program = io.BytesIO()
    program.write(b"#!/usr/bin/python3\n")
    with zipfile.ZipFile(program, "a") as zipped:
        zipped.writestr("__main__.py", "from installer.cli import main\n\nmain()\n")
        zipped.writestr("installer/release.json", json.dumps(release))
        for name, stream in _embedded_streams(release).items():
            zipped.writestr(f"data/{name}", gzip.compress(json.dumps(stream).encode(), mtime=0))
        for path in INSTALLER.glob("*.py"):
            zipped.write(path, f"installer/{path.name}")
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        _add(archive, "README.md", README, 0o644)
        _add(archive, "openshift-install", program.getvalue(), 0o755)
    return packed.getvalue()


def _client_archive():
    """The real oc. Packing it takes seconds, so the archive is kept beside it."""
    oc = Path(find("oc")).resolve()
    kept = TOOLS / "kubernetes" / "openshift-client.tar.gz"
    if not kept.exists():
        kept.parent.mkdir(parents=True, exist_ok=True)
        partial = kept.with_suffix(f".{os.getpid()}")
        with tarfile.open(partial, "w:gz", compresslevel=1) as archive:
            _add(archive, "README.md", README, 0o644)
            _add(archive, "oc", oc.read_bytes(), 0o755)
            link = tarfile.TarInfo("kubectl")
            link.type, link.linkname, link.mode = tarfile.LNKTYPE, "oc", 0o755
            archive.addfile(link)
        # Another test process may have won, and published its archive's checksum.
        with contextlib.suppress(FileExistsError):
            kept.hardlink_to(partial)
        partial.unlink()
    return kept
