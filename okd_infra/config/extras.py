"""The settings of storage classes, certificates and published names."""

from typing import Annotated, Literal

from pydantic import Field

from okd_infra.config import cluster_values as c
from okd_infra.config import urls
from okd_infra.config import values as v
from okd_infra.config.section import Section
from okd_infra.config.values import Choice, Many, whole_number

Port = Annotated[int, whole_number(1, 65535)]


class StorageClass(Section):
    proxmox: v.Storage | None = None
    """A Proxmox storage, on which each claim gets a disk. It needs the `storageToken` secret."""
    nfs: v.Export | None = None
    """An NFS export, in which each claim gets a folder."""
    default: v.Flag = False
    """For claims that name no class. A lone class is the default anyway."""
    shared: v.Flag = False
    """Accept that the cluster can read and delete other guests' disks on that Proxmox storage."""
    mount_options: Annotated[tuple[c.MountOption, ...], c.MountOptions] = ()
    """For the class's new volumes, such as `nfsvers=4.1` or `noatime`."""
    reclaim_policy: Annotated[Literal["Delete", "Retain"], v.parsed_by(str.capitalize)] = "Delete"
    """Whether a new volume's data is deleted with its claim."""


class CertificateSettings(Section):
    mode: Annotated[Literal["private", "acme", "given"], Choice]
    """Who signs the certificates of the routers and the API."""
    email: c.Email | None = None
    """The ACME account's."""
    dns_provider: c.Word | None = None
    """lego's code for the provider of the public zone, such as `cloudflare` or `rfc2136`."""
    server: urls.Url = "https://acme-v02.api.letsencrypt.org/directory"
    """The ACME directory."""
    resolvers: Annotated[tuple[v.Address, ...], Many] = ()
    """DNS servers that see the public zone, not the helper's. Default: 1.1.1.1 and 8.8.8.8."""


class PublishSettings(Section):
    domains: Annotated[tuple[v.Domain, ...], Many, Field(min_length=1, max_length=50)]
    """The only hosts that these ports admit."""
    http_port: Port = 8081
    """Where the router's port 80 goes, on the helper."""
    https_port: Port = 8443
    """Where its port 443 goes."""
