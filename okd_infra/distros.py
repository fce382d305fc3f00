"""The differences between the helper's Linux distributions. No other module names one."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal


@dataclass(frozen=True)
class Distro:
    image_url: str
    image_sha256: str | None  # None for an image named "latest", whose content changes
    image_checksums: str | None  # the URL of a list that has the checksum of such an image
    package_manager: Literal["apt", "dnf"]
    packages: Mapping[str, tuple[str, ...]]  # by purpose
    time_unit: str
    repositories: Mapping[str, str]  # dnf's ids, and their paths below a package mirror
    chrony_conf: str
    ipxe_folder: str
    ipxe_efi: str
    web_user: str
    trust_folder: str
    trust_command: str
    resolver: Literal["resolved", "networkmanager"]
    has_selinux: bool  # such a distribution also has firewalld


_DEBIAN = Distro(
    image_url="https://cloud.debian.org/images/cloud/trixie/latest/debian-13-genericcloud-amd64.qcow2",
    image_sha256=None,
    image_checksums="https://cloud.debian.org/images/cloud/trixie/latest/SHA512SUMS",
    package_manager="apt",
    packages={
        "program": ("python3-cryptography", "python3-urllib3", "python3-yaml"),
        "tools": ("curl", "iputils-ping", "openssl"),
        "iso": ("xorriso",),
        "base": ("chrony",),
        "web": ("nginx-light",),
        "guest": ("qemu-guest-agent",),
        "dns": ("dnsmasq",),
        "pxe": ("ipxe",),
        "balancer": ("haproxy",),
        "failover": ("keepalived", "nftables"),
        "nfs": ("nfs-kernel-server",),
        "nfs-client": ("nfs-common",),
        "cache": ("docker-registry",),
        "nmstate": (),
        "git": ("git",),
    },
    time_unit="chrony",
    repositories={},
    chrony_conf="/etc/chrony/chrony.conf",
    ipxe_folder="/usr/lib/ipxe",
    ipxe_efi="snponly.efi",
    web_user="www-data",
    trust_folder="/usr/local/share/ca-certificates",
    trust_command="update-ca-certificates",
    resolver="resolved",
    has_selinux=False,
)
_ALMALINUX = Distro(
    image_url="https://repo.almalinux.org/almalinux/9/cloud/x86_64/images/"
    "AlmaLinux-9-GenericCloud-latest.x86_64.qcow2",
    image_sha256=None,
    image_checksums="https://repo.almalinux.org/almalinux/9/cloud/x86_64/images/CHECKSUM",
    package_manager="dnf",
    packages={
        "program": ("python3-cryptography", "python3-pyyaml", "python3-urllib3"),
        "tools": ("iputils", "openssl"),  # rpm itself needs curl, which may be curl-minimal
        "iso": ("xorriso",),
        "base": ("chrony", "policycoreutils"),
        "firewall": ("firewalld",),
        "web": ("nginx",),
        "guest": ("qemu-guest-agent",),
        "dns": ("dnsmasq",),
        "pxe": ("ipxe-bootimgs-x86",),
        "balancer": ("haproxy",),
        "failover": ("keepalived", "nftables"),
        "nfs": ("nfs-utils",),
        "nfs-client": ("nfs-utils",),
        "nmstate": ("nmstate",),
        "git": ("git-core",),
    },
    time_unit="chronyd",
    repositories={
        "baseos": "$releasever/BaseOS/$basearch/os",
        "appstream": "$releasever/AppStream/$basearch/os",
    },
    chrony_conf="/etc/chrony.conf",
    ipxe_folder="/usr/share/ipxe",
    ipxe_efi="ipxe-snponly-x86_64.efi",
    web_user="nginx",
    trust_folder="/etc/pki/ca-trust/source/anchors",
    trust_command="update-ca-trust",
    resolver="networkmanager",
    has_selinux=True,
)

# Names that helper.user cannot have: the users and groups that an image already has, for which
# cloud-init creates no login, and those that our daemons need.
SYSTEM_ACCOUNTS = (
    r"_.*|systemd-.*|adm|audio|backup|bin|cdrom|chrony|clock|daemon|dbus|dhcpcd|dialout|dip|disk"
    r"|dnsmasq|docker-registry|fax|floppy|ftp|games|halt|haproxy|input|irc|kmem|kvm|list|lock|lp"
    r"|mail|man|mem|messagebus|netdev|news|nginx|nobody|nogroup|operator|plugdev|polkitd|proxy"
    r"|render|sasl|sgx|shadow|shutdown|src|sshd|staff|sudo|sync|sys|tape|tty|users|utmp|uucp"
    r"|video|voice|wheel|www-data"
)

DISTROS = {
    "debian": _DEBIAN,
    "almalinux": _ALMALINUX,
    "rocky": replace(
        _ALMALINUX,
        image_url="https://dl.rockylinux.org/pub/rocky/9/images/x86_64/"
        "Rocky-9-GenericCloud-Base.latest.x86_64.qcow2",
        image_checksums="https://dl.rockylinux.org/pub/rocky/9/images/x86_64/"
        "Rocky-9-GenericCloud-Base.latest.x86_64.qcow2.CHECKSUM",
    ),
    "fedora": replace(
        _ALMALINUX,
        image_url="https://download.fedoraproject.org/pub/fedora/linux/releases/44/Cloud/x86_64/"
        "images/Fedora-Cloud-Base-Generic-44-1.7.x86_64.qcow2",
        image_sha256="28680fe5b371a5a82ebf43a31926e086a168e59949d03969c5093e7071f90b7f",
        image_checksums=None,
        repositories={
            "fedora": "releases/$releasever/Everything/$basearch/os",
            "updates": "updates/$releasever/Everything/$basearch",
        },
        resolver="resolved",
    ),
}


def helper_image(os: str, url: str | None, sha256: str | None) -> tuple[str, str | None]:
    """Returns the URL and checksum of the helper's image: the given ones, or the distribution's."""
    return (url, sha256) if url else (DISTROS[os].image_url, sha256 or DISTROS[os].image_sha256)
