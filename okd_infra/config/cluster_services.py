"""The settings of storage classes, certificates and published names."""

from typing import Annotated, Literal

from pydantic import Field

from okd_infra.config import cluster_values as c
from okd_infra.config import on_change as on
from okd_infra.config import urls
from okd_infra.config import values as v
from okd_infra.config.section import Section
from okd_infra.config.values import Choice, Many, whole_number

Port = Annotated[int, whole_number(1, 65535)]

_NEW_VOLUMES = on.update("Creates the StorageClass again. Existing volumes stay as they are.")
_ACME = on.update("Changes how the helper gets ACME certificates.")
_PORT = on.update("HAProxy listens on this port instead. Change your router's forwarding too.")


class StorageClass(Section):
    proxmox: Annotated[v.Storage | None, _NEW_VOLUMES] = None
    """A Proxmox storage, on which each PVC gets a disk. It needs the `storageToken` secret."""
    nfs: Annotated[v.Export | None, _NEW_VOLUMES] = None
    """An NFS export, in which each PVC gets a folder."""
    default: Annotated[
        v.Flag,
        on.update(
            "New PVCs that name no class get this one.", "This class is no longer the default."
        ),
    ] = False
    """Use this class for PVCs that name none. If there is only one class, it is the default."""
    shared: Annotated[v.Flag, on.update("Changes a live check only.")] = False
    """Accept that the cluster can read and delete other guests' disks on that Proxmox storage."""
    mount_options: Annotated[
        tuple[c.MountOption, ...], c.MountOptions, on.ordered(_NEW_VOLUMES)
    ] = ()
    """Mount options of the class's new volumes, such as `nfsvers=4.1` or `noatime`."""
    reclaim_policy: Annotated[
        Literal["Delete", "Retain"], v.parsed_by(str.capitalize), _NEW_VOLUMES
    ] = "Delete"
    """Whether a new volume's data is deleted with its PVC."""


class CertificateSettings(Section):
    mode: Annotated[
        Literal["private", "acme", "given"],
        Choice,
        on.update("The routers and the API get a new certificate."),
    ]
    """Who signs the certificates of the routers and the API."""
    email: Annotated[c.Email | None, _ACME] = None
    """The e-mail address of the ACME account."""
    dns_provider: Annotated[c.Word | None, _ACME] = None
    """lego's code for the provider of the public zone, such as `cloudflare` or `rfc2136`."""
    server: Annotated[urls.Url, _ACME] = "https://acme-v02.api.letsencrypt.org/directory"
    """The URL of the ACME server's directory."""
    resolvers: Annotated[tuple[v.Address, ...], Many, _ACME] = ()
    """DNS servers that see the public zone, unlike the helper. Default: 1.1.1.1 and 8.8.8.8."""


class PublishSettings(Section):
    domains: Annotated[
        tuple[v.Domain, ...],
        Many,
        Field(min_length=1, max_length=50),
        on.update("Changes the hostnames that HAProxy accepts, and their certificate."),
    ]
    """The hostnames that HAProxy accepts on the two ports. It refuses all others."""
    http_port: Annotated[Port, _PORT] = 8081
    """The port on the helper to which your router forwards its port 80."""
    https_port: Annotated[Port, _PORT] = 8443
    """The port on the helper to which your router forwards its port 443."""
