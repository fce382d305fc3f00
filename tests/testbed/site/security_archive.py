"""A Debian security archive. Its updates are the mirror's real packages with a higher version."""

import re
import subprocess
import tempfile
from pathlib import Path

from ..tools import IMAGES, require

SUFFIX = "+security1"
_RELEASE = {
    "Origin": "Debian",
    "Label": "Debian-Security",
    "Codename": "trixie-security",
    "Components": "main",
    "Architectures": "amd64",
}


def build(folder, names):
    """Fills `folder`, and returns the public key that the archive is signed with."""
    require("dpkg-deb", "apt-ftparchive", "gpg", "gpgconf")

    def run(*command, **options):
        done = subprocess.run(command, cwd=folder, check=True, capture_output=True, **options)
        return done.stdout

    (folder / "pool").mkdir(parents=True)
    (index := folder / "dists/trixie-security/main/binary-amd64").mkdir(parents=True)
    for name in names:
        with tempfile.TemporaryDirectory() as scratch:
            tree = Path(scratch, name)
            run("dpkg-deb", "--raw-extract", next(IMAGES.glob(f"mirror/pool/{name}_*")), tree)
            _make_newer(tree)
            run("dpkg-deb", "-Znone", "--build", tree, f"pool/{name}.deb")
    (index / "Packages").write_bytes(run("apt-ftparchive", "packages", "pool"))
    fields = [f"-oAPT::FTPArchive::Release::{name}={value}" for name, value in _RELEASE.items()]
    release = run("apt-ftparchive", *fields, "release", "dists/trixie-security")
    with tempfile.TemporaryDirectory() as home:
        gpg = "gpg", f"--homedir={home}", "--batch", "--passphrase="
        try:
            run(*gpg, "--quick-generate-key", "Security archive", "ed25519", "sign", "never")
            signed = run(*gpg, "--clearsign", input=release)
            (folder / "dists/trixie-security/InRelease").write_bytes(signed)
            return run(*gpg, "--export", "--armor").decode()
        finally:
            run("gpgconf", f"--homedir={home}", "--kill", "all")


def _make_newer(tree):
    """Also changes each configuration file, so that dpkg has to choose between it and ours."""
    control, listed = tree / "DEBIAN/control", tree / "DEBIAN/conffiles"
    control.write_text(re.sub(r"(?m)^Version: .*", rf"\g<0>{SUFFIX}", control.read_text()))
    for path in listed.read_text().splitlines() if listed.exists() else ():
        if path.endswith((".cfg", ".conf")) and path.startswith("/"):
            with (tree / path[1:]).open("a") as file:
                file.write("# newer\n")
