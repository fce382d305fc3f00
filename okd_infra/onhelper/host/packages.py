"""Installs packages of the helper's distribution, and starts none of their daemons."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .. import paths
from ..protocol import Packages
from .system import Failure, output_of, run, say, succeeds, write

_POLICY = Path("/usr/sbin/policy-rc.d")
_FORBID_STARTS = b"#!/bin/sh\n# okd-infra starts daemons once they have their files.\nexit 101\n"
_STARTED_AT_BOOT = Path("/etc/systemd/system/multi-user.target.wants")
_TIMESYNCD = Path("/lib/systemd/systemd-timesyncd")
_DPKG_JOURNAL = Path("/var/lib/dpkg/updates")
_TRIES = 3
_LOCK_SECONDS = 600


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
    apt = ["apt-get", "--quiet", "--yes"]
    if mirror := request["mirror"]:
        release = re.findall(r"VERSION_CODENAME=(\w+)", Path("/etc/os-release").read_text())[0]
        sources = paths.HOME / "mirror.list"
        write(sources, f"deb {mirror} {release} main\n".encode())
        apt += ["-o", f"Dir::Etc::SourceList={sources}", "-o", "Dir::Etc::SourceParts=-"]
    environment = {"DEBIAN_FRONTEND": "noninteractive", **request["web"]["proxy_environment"]}
    enabled_before = set(_STARTED_AT_BOOT.iterdir())
    with _daemon_starts_blocked():
        if any(_DPKG_JOURNAL.iterdir()):  # dpkg was interrupted, as by a power failure
            run("dpkg", "--configure", "--pending", environment=environment)
        run(*apt, "--error-on=any", "update", environment=environment)
        run(*apt, "--no-install-recommends", "install", *missing, environment=environment)
    # A reboot must not start the daemons with their default files, whose ports conflict.
    for link in set(_STARTED_AT_BOOT.iterdir()) - enabled_before:
        if link.stem in request["daemons"]:
            link.unlink()


@contextmanager
def _daemon_starts_blocked() -> Iterator[None]:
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
    dnf = ["dnf", "--assumeyes", "--setopt=install_weak_deps=False"]
    if mirror := request["mirror"]:
        for name, path in request["repositories"].items():
            dnf += [f"--repo={name}", f"--setopt={name}.baseurl={mirror}/{path}"]
            dnf += [f"--setopt={name}.mirrorlist=", f"--setopt={name}.metalink="]
    run(*dnf, "install", *packages, environment=request["web"]["proxy_environment"])
