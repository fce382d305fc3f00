"""What the lab's internet holds from the start, at the URLs that the product uses by default."""

import hashlib
import shutil
import subprocess
import zipfile
from pathlib import Path

from ..tools import IMAGES, TOOLS
from . import quay

DEBIAN_FOLDER = "https://cloud.debian.org/images/cloud/trixie/latest"
DEBIAN_NAME = "debian-13-genericcloud-amd64.qcow2"
DEBIAN_IMAGE = f"{DEBIAN_FOLDER}/{DEBIAN_NAME}"
NMSTATECTL = "https://github.com/nmstate/nmstate/releases/download/v2.2.55/nmstatectl-linux-x64.zip"
APT_MIRROR = "http://mirror.lab.example/debian"
PYTHON_FOLDER = "python"  # in the lab's directory, and on the workstation's PYTHONPATH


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

    _publish_nmstatectl(internet, directory)
    quay.publish_defaults(internet)


def _publish_nmstatectl(internet, directory):
    """The lab has only its own build, so each Python of the workstation is given that checksum."""
    archive = directory / "nmstatectl.zip"
    with zipfile.ZipFile(archive, "w") as zipped:
        zipped.write(TOOLS / "bin" / "nmstatectl", "nmstatectl")
    internet.publish(NMSTATECTL, archive)
    (folder := directory / PYTHON_FOLDER).mkdir(exist_ok=True)
    shutil.copy(Path(__file__).with_name("own_checksum.py"), folder / "sitecustomize.py")
    (folder / "nmstatectl.sha256").write_text(hashlib.sha256(archive.read_bytes()).hexdigest())
