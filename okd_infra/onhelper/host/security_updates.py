"""Installs security updates with the distribution's own program, which restarts no daemon."""

from __future__ import annotations

from pathlib import Path

from .. import paths
from ..protocol import Packages
from . import packages
from .system import Failure, ensure_jobs_folder, run, write

_REBOOT_REASON = paths.JOBS / "reboot-due"  # in memory, so a reboot deletes it
_BOOT = Path("/boot")
_UNATTENDED_UPGRADE = Path("/usr/bin/unattended-upgrade")
_DEBIAN_SECURITY = "http://deb.debian.org/debian-security"
# Makes systemctl ignore every start, stop and restart. Otherwise RPM's scripts restart HAProxy and
# dnsmasq, and those of Debian's systemd restart networkd, which drops the shared address.
_NO_RESTARTS = {"SYSTEMD_OFFLINE": "1"}
# Without this, unattended-upgrade skips a package whose configuration file we have replaced.
_KEEP_OUR_FILES = 'DPkg::Options { "--force-confdef"; "--force-confold"; };\n'


def install(request: Packages) -> None:
    kernels = set(_BOOT.glob("vmlinuz-*"))
    try:
        if request["package_manager"] == "apt":
            _with_apt(request)
        else:
            _with_dnf(request)
    finally:
        if set(_BOOT.glob("vmlinuz-*")) - kernels:
            ask_for_reboot("a new kernel is installed")


def reboot_reason() -> str | None:
    return _REBOOT_REASON.read_text() if _REBOOT_REASON.exists() else None


def ask_for_reboot(reason: str) -> None:
    ensure_jobs_folder()
    write(_REBOOT_REASON, reason.encode())


def _with_dnf(request: Packages) -> None:
    environment = {**request["web"]["proxy_environment"], **_NO_RESTARTS}
    with packages.locked():
        run(*packages.dnf(request), "--refresh", "upgrade", "--security", environment=environment)


def _with_apt(request: Packages) -> None:
    if not _UNATTENDED_UPGRADE.exists():
        _install_unattended_upgrades(request)
    config = paths.HOME / "security-updates.conf"
    environment = {**packages.apt_environment(request), "APT_CONFIG": str(config)}
    mirror = request["mirror"]
    # Debian's security archive is separate from its main one, and not every mirror has it.
    archives = [f"{mirror}-security", _DEBIAN_SECURITY] if mirror else [None]
    errors = []
    with packages.locked():
        for archive in archives:
            options = packages.apt_sources(mirror, archive)
            lines = "".join(f'{name} "{value}";\n' for name, value in options.items())
            write(config, (_KEEP_OUR_FILES + lines).encode())
            try:
                run("apt-get", "--quiet", "--error-on=any", "update", environment=environment)
                break
            except Failure as error:
                errors.append(error)
        else:
            raise errors[0]
        with packages.daemon_starts_blocked():
            run("unattended-upgrade", "--verbose", environment={**environment, **_NO_RESTARTS})


def _install_unattended_upgrades(request: Packages) -> None:
    """Installs unattended-upgrades without its own daily run, which would restart the daemons."""
    answers = paths.HOME / "security-updates.debconf"
    write(answers, b"unattended-upgrades unattended-upgrades/enable_auto_updates boolean false\n")
    with packages.locked():
        run("debconf-set-selections", answers)
    packages.install({**request, "packages": ["unattended-upgrades"]})
