"""The settings of what a cluster gets once it is installed. Each can be changed or removed."""

from typing import Annotated, Literal

from pydantic import Field

from okd_infra.config import cluster_values as c
from okd_infra.config import urls
from okd_infra.config import values as v
from okd_infra.config.section import Section
from okd_infra.config.values import Choice, Many, whole_number

Port = Annotated[int, whole_number(1, 65535)]


class Addon(Section):
    operator: c.Word | None = None
    """The package of an OLM operator."""
    catalog: v.Label | None = None
    """The catalog that offers it. On OKD, `okderators` is added for you. Default: any."""
    channel: c.Word | None = None
    """Default: the package's own."""
    chart: c.Chart | None = None
    """A Helm chart: `oci://HOST/PATH/CHART`, or a repository's URL and then `/CHART`."""
    version: c.Word | None = None
    """The chart's version."""
    values: c.ChartValues | None = None
    """The chart's values, or the path of a file with them."""
    manifests: v.Folder | None = None
    """A folder of manifests, or a kustomization. It is applied after the operator and the chart."""
    namespace: v.Label | None = None
    """It is made if need be. Default: the add-on's name."""
    after: Annotated[tuple[v.Label, ...], Many] = ()
    """Add-ons that must be ready first."""
    timeout: v.Seconds = 1200
    """How long it may take to be ready."""
    delete_data: v.Flag = False
    """Let pruning delete claims, volumes, CRDs and namespaces with data."""


class StorageClass(Section):
    proxmox: v.Storage | None = None
    """A Proxmox storage, on which each claim gets a disk. It needs the `storageToken` secret."""
    nfs: v.Export | None = None
    """An NFS export, in which each claim gets a folder."""
    default: v.Flag = False
    """For claims that name no class. A lone class is the default anyway."""
    shared: v.Flag = False
    """Accept that the cluster can read and delete other guests' disks on that Proxmox storage."""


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


class GitOpsSettings(Section):
    repo: c.GitRepository
    """The repository of the root Application. A private one needs `gitopsCredentials`."""
    path: c.Line = "."
    """Its folder there."""
    revision: c.Line = "HEAD"
    """A branch, tag or commit."""


class LdapSettings(Section):
    url: c.LdapUrl
    """`ldaps://HOST/BASE_DN?ATTRIBUTE`. With `ldap://`, StartTLS is used."""
    bind_dn: c.DistinguishedName | None = None
    """Who searches, with the `ldapBindPassword` secret. Default: anybody."""
    groups_dn: c.DistinguishedName | None = None
    """Where the groups are. They are copied to the cluster every hour."""


class OidcSettings(Section):
    issuer: c.Issuer
    """The provider's issuer URL."""
    client_id: c.Line
    """This cluster's client there, whose secret is `oidcClientSecret`."""
    groups_claim: c.Line = "groups"
    """The claim that lists a user's groups."""


class LoginSettings(Section):
    ldap: LdapSettings | None = None
    """A directory, such as FreeIPA."""
    oidc: OidcSettings | None = None
    """An OpenID Connect provider."""
    admin_group: c.Line | None = None
    """The group whose members are cluster administrators."""
