"""What the lab's internet holds from the start, at the URLs that the product uses by default."""

import hashlib
import subprocess
import zipfile

from ..tools import IMAGES, TOOLS

DEBIAN_FOLDER = "https://cloud.debian.org/images/cloud/trixie/latest"
DEBIAN_NAME = "debian-13-genericcloud-amd64.qcow2"
DEBIAN_IMAGE = f"{DEBIAN_FOLDER}/{DEBIAN_NAME}"
NMSTATECTL = "https://github.com/nmstate/nmstate/releases/download/v2.2.62/nmstatectl-linux-x64.zip"
APT_MIRROR = "http://mirror.lab.example/debian"


def publish_defaults(internet, directory, *, bootable_image):
    """A container takes its root from a folder, so a blank image spares it a large download."""
    if bootable_image:
        image = IMAGES / "helper.qcow2"
    else:
        image = directory / DEBIAN_NAME
        subprocess.run(["qemu-img", "create", "-q", "-f", "qcow2", image, "3G"], check=True)
    internet.publish(DEBIAN_IMAGE, image)
    with image.open("rb") as file:
        digest = hashlib.file_digest(file, "sha512").hexdigest()
    internet.publish(f"{DEBIAN_FOLDER}/SHA512SUMS", f"{digest}  {DEBIAN_NAME}\n".encode())

    archive = directory / "nmstatectl.zip"
    with zipfile.ZipFile(archive, "w") as zipped:
        zipped.write(TOOLS / "bin" / "nmstatectl", "nmstatectl")
    internet.publish(NMSTATECTL, archive)

    internet.publish(
        "https://quay.io/v2/",
        b'{"errors": [{"code": "UNAUTHORIZED"}]}',
        status=401,
        headers={
            "Docker-Distribution-API-Version": "registry/2.0",
            "WWW-Authenticate": 'Bearer realm="https://quay.io/v2/auth",service="quay.io"',
        },
    )
