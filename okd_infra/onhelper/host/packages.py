"""Installs packages of the helper's distribution, and starts none of their daemons."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from .. import paths
from ..protocol import Packages
from . import system
from .system import Failure, output_of, run, say, succeeds, write

_POLICY = Path("/usr/sbin/policy-rc.d")
_FORBID_STARTS = b"#!/bin/sh\n# okd-infra starts daemons once they have their files.\nexit 101\n"
_STARTED_AT_BOOT = Path("/etc/systemd/system/multi-user.target.wants")
_TIMESYNCD = Path("/lib/systemd/systemd-timesyncd")
_DPKG_JOURNAL = Path("/var/lib/dpkg/updates")
_TRIES = 3
_LOCK_SECONDS = 600


def locked() -> AbstractContextManager[None]:
    """Makes our installs and the security updates take turns."""
    return system.locked("packages")


def install(request: Packages) -> None:
    install_packages = _apt_install if request["package_manager"] == "apt" else _dnf_install
    began, tries = time.monotonic(), 0
    while True:
        try:
            install_packages(request)
            return
        except Failure as error:
            tries += 1
            # The system's own daily update may hold the package manager for minutes.
            is_locked = " lock" in str(error) and time.monotonic() - began < _LOCK_SECONDS
            if tries >= _TRIES and not is_locked:
                raise Failure(
                    f"{error}\nCheck the settings for package downloads: network.gateway, "
                    "dns.forwarders, cluster.proxy, helper.packageMirror and helper.packages."
                ) from None
            time.sleep(2)


def _apt_install(request: Packages) -> None:
    listed = output_of("dpkg-query", "--show", "--showformat=${db:Status-Abbrev}${Package}\n")
    present = {line[3:] for line in listed.splitlines() if line.startswith("ii ")}
    if not (missing := [name for name in request["packages"] if name not in present]):
        return
    say(f"installing {', '.join(missing)}")
    apt, environment = ["apt-get", "--quiet", "--yes"], apt_environment(request)
    enabled_before = set(_STARTED_AT_BOOT.iterdir())
    with locked(), daemon_starts_blocked():
        for name, value in apt_sources(request["mirror"]).items():
            apt += ["-o", f"{name}={value}"]
        if any(_DPKG_JOURNAL.iterdir()):  # dpkg was interrupted, as by a power failure
            run("dpkg", "--configure", "--pending", environment=environment)
        run(*apt, "--error-on=any", "update", environment=environment)
        run(*apt, "--no-install-recommends", "install", *missing, environment=environment)
    # A reboot must not start the daemons with their default files, whose ports conflict.
    for link in set(_STARTED_AT_BOOT.iterdir()) - enabled_before:
        if link.stem in request["daemons"]:
            link.unlink()


def apt_environment(request: Packages) -> dict[str, str]:
    return {"DEBIAN_FRONTEND": "noninteractive", **request["web"]["proxy_environment"]}


def apt_sources(mirror: str | None, security_archive: str | None = None) -> dict[str, str]:
    """Writes a mirror's list of sources, and returns the options that make apt use only that."""
    if not mirror:
        return {}
    release = re.findall(r"VERSION_CODENAME=(\w+)", Path("/etc/os-release").read_text())[0]
    text = f"deb {mirror} {release} main\n"
    if security_archive:
        text += f"deb {security_archive} {release}-security main\n"
    write(sources := paths.HOME / "mirror.list", text.encode())
    return {"Dir::Etc::SourceList": str(sources), "Dir::Etc::SourceParts": "-"}


@contextmanager
def daemon_starts_blocked() -> Iterator[None]:
    is_ours = not _POLICY.exists() or b"okd-infra" in _POLICY.read_bytes()
    if is_ours:
        write(_POLICY, _FORBID_STARTS, 0o755)
    try:
        yield
    finally:
        if is_ours:
            _POLICY.unlink()
        if not _TIMESYNCD.exists():  # chrony's package has replaced timesyncd
            succeeds("systemctl", "stop", _TIMESYNCD.name)


def _dnf_install(request: Packages) -> None:
    packages = request["packages"]
    if succeeds("rpm", "--query", "--whatprovides", *packages):
        return
    say(f"installing {', '.join(packages)}")
    with locked():
        run(*dnf(request), "install", *packages, environment=request["web"]["proxy_environment"])


def dnf(request: Packages) -> list[str]:
    command = ["dnf", "--assumeyes", "--setopt=install_weak_deps=False"]
    if mirror := request["mirror"]:
        for name, path in request["repositories"].items():
            command += [f"--repo={name}", f"--setopt={name}.baseurl={mirror}/{path}"]
            command += [f"--setopt={name}.mirrorlist=", f"--setopt={name}.metalink="]
    return command
