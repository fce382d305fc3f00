"""Every setting of a stack. The reference and the JSON Schema are generated from this file."""

from ipaddress import IPv4Network
from typing import Annotated, Literal

from pydantic import Field

from okd_infra.config import cluster_values as c
from okd_infra.config import extras, keys, urls
from okd_infra.config import values as v
from okd_infra.config.addons import Addon
from okd_infra.config.gitops import GitOpsSettings
from okd_infra.config.logins import LoginSettings
from okd_infra.config.section import Section
from okd_infra.config.values import Choice, Many, whole_number

MOST_MACHINES = 2000
PREFLIGHT_CHECKS = (
    # Asked of the hypervisor, or from the workstation.
    *("privileges", "version", "storage", "bridge", "ids", "memory", "cpu", "clock", "route"),
    *("devices", "storage-token"),
    # Asked from the helper.
    *("addresses", "dhcp", "upstream-dns", "records", "registry", "mtu", "disk-latency", "files"),
)


class Proxy(Section):
    http: urls.ProxyUrl | None = Field(None, repr=False)
    """Proxy for plain HTTP. It may hold a percent-encoded login; then store it with `--secret`."""
    https: urls.ProxyUrl | None = Field(None, repr=False)
    """Proxy for HTTPS."""
    no_proxy: Annotated[tuple[urls.NoProxy, ...], Many] = ()
    """Domains, addresses and networks to reach directly, besides the cluster's own."""


class ImageMirror(Section):
    source: v.Repository
    """The repository that the release names."""
    mirrors: Annotated[tuple[v.Repository, ...], Many, Field(min_length=1)]
    """Repositories to try first, in order."""


class Capabilities(Section):
    baseline: v.Baseline = "vCurrent"
    """The set to start from: `None`, `v4.11` to `v4.18`, or `vCurrent`, which is all."""
    add: Annotated[tuple[c.Word, ...], Many] = ()
    """More than that set has, such as `Ingress`. A cluster can gain one later, but lose none."""


class ClusterSettings(Section):
    name: v.Label
    """The cluster's name. Its DNS zone is `NAME.BASEDOMAIN`."""
    base_domain: v.Domain
    """The domain above the cluster's zone."""
    version: v.Version
    """The release to install. Changed later, it is where `okd-infra upgrade` goes."""
    distribution: Annotated[Literal["okd", "openshift"], Choice] = "okd"
    """`openshift` needs the `pullSecret` secret."""
    installer: Annotated[Literal["upi", "agent"], Choice] = "upi"
    """`upi` uses a bootstrap VM; `agent` needs none."""
    boot: Annotated[Literal["pxe", "iso"], Choice] = "pxe"
    """How nodes start their install. `iso` needs the agent installer."""
    pod_network: v.Network = IPv4Network("10.128.0.0/14")
    """Addresses for pods."""
    host_prefix: Annotated[int, whole_number(8, 28)] = 23
    """Prefix length of each node's share of `podNetwork`."""
    service_network: v.Network = IPv4Network("172.30.0.0/16")
    """Addresses for services."""
    ssh_keys: Annotated[tuple[keys.PublicKey, ...], v.Lines] = ()
    """More public keys that may log in to the nodes as `core`."""
    manifests: v.Folder | None = None
    """A folder of extra manifests for the install, relative to the program or the stack file."""
    capabilities: Capabilities | None = None
    """The release's optional parts, for a smaller cluster. Default: all."""
    okderators_tag: c.Word | None = None
    """Pins the tag of OKD's catalog. Default: the newest that exists, up to the running release."""
    proxy: Proxy | None = None
    """A web proxy for the cluster and for the helper's downloads."""
    trust_bundle: keys.TrustBundle | None = None
    """PEM certificates that the nodes and the helper trust as well."""
    image_mirrors: tuple[ImageMirror, ...] = ()
    """Registries that hold copies of the release's images."""
    download_mirror: urls.BaseUrl | None = None
    """Serves the installer, `oc`, their two `.txt` files and boot files as `URL/VERSION/FILE`."""
    install_timeout: v.Seconds = 2 * 3600
    """How long `pulumi up` waits for nodes and operators."""
    drain_timeout: v.Seconds = 600
    """How long a node may take to give up its pods."""

    @property
    def release(self) -> tuple[int, int]:
        major, minor, *_ = self.version.split(".")
        return int(major), int(minor)

    @property
    def cpu_level(self) -> int:
        """The x86-64 level that this release's boot image needs."""
        return 3 if self.release >= ((4, 20) if self.distribution == "okd" else (5, 0)) else 2


class ProxmoxSettings(Section):
    endpoint: urls.Endpoint
    """The API's address. The port defaults to 8006, so write `:443` for a reverse proxy."""
    insecure: v.Flag = False
    """Do not verify the API's certificate. For a private CA, set `SSL_CERT_FILE` instead."""
    hosts: Annotated[tuple[v.ProxmoxHost, ...], Many, Field(min_length=1)] = ("pve",)
    """Hosts to spread new VMs over."""
    storage: v.Storage = "local-lvm"
    """Storage for VM disks."""
    image_storage: v.Storage = "local"
    """Storage for the helper's image (content `import`) and for ISOs (content `iso`)."""
    bridge: v.Bridge = "vmbr0"
    """The bridge of the lab network."""
    vlan: Annotated[int, whole_number(1, 4094)] | None = None
    """A VLAN tag for every NIC."""
    firmware: Annotated[Literal["bios", "uefi"], Choice] = "bios"
    """The nodes' firmware."""
    cpu_type: v.CpuType = "host"
    """The CPU model that VMs see."""
    disk_cache: Annotated[
        Literal["none", "directsync", "writethrough", "writeback", "unsafe"], Choice
    ] = "none"
    """Cache mode of every disk."""
    pool: v.ResourcePool | None = None
    """An existing resource pool to put the VMs in, such as `lab` or `lab/okd`."""
    start_order: v.Flag = False
    """Start helpers before nodes when a host boots. The token needs `Sys.Modify` on `/`."""


class LibvirtSettings(Section):
    uri: urls.LibvirtUri
    """`qemu:///system`, or `qemu+ssh://USER@HOST/system`."""
    pool: v.LibvirtName = "default"
    """The storage pool for disks and ISOs. It must be a folder."""
    bridge: v.LibvirtName | None = None
    """A bridge of the host that carries `network.cidr`. Default: a NAT network of the stack's."""
    firmware: Annotated[Literal["bios", "uefi"], Choice] = "bios"
    """The nodes' firmware."""


class NetworkSettings(Section):
    cidr: v.Network
    """The network of the helper and the nodes."""
    gateway: v.Address | None = None
    """Its router. Default: the first address."""
    addressing: Annotated[Literal["dhcp", "static"], Choice] = "dhcp"
    """`static` runs no DHCP server, and needs `cluster.boot: iso`."""
    mtu: Annotated[int, whole_number(1280, 9216)] = 1500
    """MTU of every NIC."""
    ntp_servers: Annotated[tuple[v.Host, ...], Many] = ()
    """Time sources of the helper, which serves the nodes. Default: the public NTP pool."""


class DnsSettings(Section):
    mode: Annotated[Literal["helper", "external"], Choice] = "helper"
    """Who serves the cluster's records."""
    forwarders: Annotated[tuple[v.Address, ...], Many] = ()
    """Where other queries go. Default: the gateway; behind libvirt's NAT, the host's resolver."""
    servers: Annotated[tuple[v.Address, ...], Many, Field(max_length=3)] = ()
    """Your own servers, for `external`. Nodes may ask any, so each needs the cluster's records."""
    records: dict[c.RecordName, c.RecordTarget] = Field(default_factory=dict)
    """More names, each with an address, `api` or `ingress`. A name may start with `*.`."""


class LoadBalancerSettings(Section):
    mode: Annotated[Literal["helper", "dns", "cluster", "external"], Choice] | None = None
    """Who spreads API and ingress traffic. Default: `dns` for one node, else `helper`."""
    vip: v.Address | None = None
    """The address that two helpers share, or that of your own balancer."""
    api_vip: v.Address | None = None
    """The API's address, for `cluster` or `external`."""
    ingress_vip: v.Address | None = None
    """The routers' address, for `cluster` or `external`."""


class ExtraDisk(Section):
    size: v.GiB
    """Size of the disk."""
    storage: v.Storage | None = None
    """Default: that of the first disk."""


class PciDevice(Section):
    mapping: c.Word
    """The name of a resource mapping in Proxmox."""


class Nic(Section):
    bridge: v.Bridge
    """The bridge of its network."""
    vlan: Annotated[int, whole_number(1, 4094)] | None = None
    """A VLAN tag."""
    mtu: Annotated[int, whole_number(576, 9216)] = 1500
    """Its MTU."""
    first_ip: c.Interface | None = None
    """The first node's address, such as `10.0.50.11/24`; the others follow. Default: none."""


class Sizes(Section):
    cores: v.Cores | None = None
    """Virtual CPUs."""
    memory: v.MiB | None = None
    """Memory, with a unit."""
    disk: v.GiB | None = None
    """Size of the first disk, with a unit."""
    storage: v.Storage | None = None
    """Default: `proxmox.storage` or `libvirt.pool`."""


class NodeSizes(Sizes):
    extra_disks: Annotated[tuple[ExtraDisk, ...], Field(max_length=29)] | None = None
    """Blank disks beside the first."""
    labels: dict[c.LabelKey, c.LabelValue] = Field(default_factory=dict)
    """Labels of the Node. A node's are added to its pool's."""
    taints: Annotated[tuple[c.Taint, ...], Many] | None = None
    """Each as `KEY=VALUE:EFFECT` or `KEY:EFFECT`."""
    pci: Annotated[tuple[PciDevice, ...], Field(max_length=16)] | None = None
    """Devices of the host to pass through."""
    nics: Annotated[tuple[Nic, ...], Field(max_length=7)] | None = None
    """Network cards beside the first. They get no route but that of their own network."""


class Placement(Section):
    ip: v.Address | None = None
    """Default: derived."""
    mac: v.Mac | None = None
    """Default: derived."""
    vm_id: v.VmId | None = None
    """Default: derived."""
    host: v.ProxmoxHost | None = None
    """The Proxmox host to create it on. Default: one of `proxmox.hosts`."""


class Named(Section):
    name: v.Label
    """The node's name within the cluster's zone."""


class OwnMachine(Section):
    existing: v.Flag = False
    """A machine of your own, which gets no VM. It needs `mac` and `installDisk`."""
    install_disk: v.DiskPath | None = None
    """The disk of that machine which the install erases, such as `/dev/nvme0n1`."""
    erase_other_disks: v.Flag = False
    """Let the agent installer erase the boot sector of every other bootable disk in it."""


class Node(NodeSizes, OwnMachine, Placement, Named):
    pass


class BootstrapNode(Sizes, OwnMachine, Placement):
    name: v.Label = "bootstrap"
    """Its name within the cluster's zone."""


class Pool(NodeSizes):
    count: Annotated[int, whole_number(0, MOST_MACHINES)] | None = None
    """Number of nodes, named `POOL-1`, `POOL-2` and so on."""
    first_ip: v.Address | None = None
    """Address of the first counted node; the others follow. Default: derived."""
    nodes: tuple[Node, ...] | None = None
    """Named nodes, instead of `count`."""
    hosts: Annotated[tuple[v.ProxmoxHost, ...], Many] = ()
    """Hosts to spread this pool's new VMs over. Default: `proxmox.hosts`."""


class WorkerPool(Pool):
    infra: v.Flag = False
    """Label these nodes `infra` and run the routers on them."""
    delete_data: v.Flag = False
    """Let a node be deleted with its extra disks, and with the volumes that only it can reach."""


class HelperSettings(Sizes, Placement):
    name: v.Label = "helper"
    """The helper's name. A second one is `NAME-2`."""
    count: Annotated[int, whole_number(1, 2)] = 1
    """Two helpers share `loadBalancer.vip`."""
    first_ip: v.Address | None = None
    """Another name for `ip`; a second helper takes the next address."""
    os: Annotated[Literal["debian", "almalinux", "rocky", "fedora"], Choice] = "debian"
    """The helper's distribution."""
    image_url: urls.Url | None = None
    """A qcow2 cloud image of `os`, instead of the stock one."""
    image_sha256: v.Sha256 | None = None
    """Checksum that the image is verified against."""
    existing: v.Flag = False
    """Use the machine at `ip` and make no VM. `user` needs sudo without a password."""
    user: v.UserName = "okd"
    """The SSH user."""
    host_key: keys.HostKey | None = None
    """The SSH host key of an existing machine. Default: the one seen at first contact."""
    jump_host: urls.JumpHost | None = None
    """`USER@HOST[:PORT]` to reach the helper through. It must accept `sshPrivateKey`."""
    timezone: v.Timezone | None = None
    """Default: the image's."""
    packages: Annotated[tuple[v.Package, ...], Many] = ()
    """More packages to install."""
    package_mirror: urls.BaseUrl | None = None
    """A mirror of the distribution's packages."""
    image_cache: v.Flag = False
    """Run a pull-through cache, so that each release image is downloaded once."""


class FinishSettings(Section):
    registry: (
        Annotated[
            Literal["emptyDir", "claim", "removed"],
            v.parsed_by(lambda word: word.lower().replace("emptydir", "emptyDir")),
        ]
        | None
    ) = None
    """Storage of the internal image registry. Default: leave it as it is."""
    nfs: v.Flag = False
    """Serve a default storage class from the helper's disk. That VM is then protected."""
    nfs_volumes: Annotated[int, whole_number(1, 500)] = 20
    """How many claims that class can bind."""
    default_catalogs: v.Flag | None = None
    """Turn OperatorHub's default sources on or off. Default: leave them as they are."""
    admins: Annotated[tuple[v.AdminName, ...], Many] = ()
    """Cluster administrators who log in with a password from the `adminPasswords` secret."""
    remove_kubeadmin: v.Flag = False
    """Delete kubeadmin, for good, once one of `admins` has logged in."""
    snapshot: v.Flag = False
    """Take a snapshot of every node's VM, once. It never holds a claim's disk."""


class BackupSettings(Section):
    schedule: v.Schedule = "daily"
    """`hourly`, `daily`, `weekly`, or daily at a time such as `"02:30"`, in `helper.timezone`."""
    keep: Annotated[int, whole_number(1, 1000)] = 7
    """How many to keep, on the helper and in `to`."""
    to: v.Export | None = None
    """An NFS export, `SERVER:/PATH`, that gets a copy of each."""


class PreflightSettings(Section):
    skip: Annotated[tuple[v.Label, ...], Many] = ()
    """Names of live checks to waive, as `okd-infra doctor` prints them."""


class Settings(Section):
    cluster: ClusterSettings
    """What to install."""
    proxmox: ProxmoxSettings | None = None
    """Where the VMs run. A lab of existing machines has neither this nor `libvirt`."""
    libvirt: LibvirtSettings | None = None
    """One Linux machine with KVM, instead of `proxmox`."""
    network: NetworkSettings
    """The lab's network."""
    bootstrap: v.Flag = True
    """Set to false after the install to retire the bootstrap node."""
    protect: v.Flag = False
    """Make `pulumi destroy` refuse."""
    dns: DnsSettings = Field(default_factory=DnsSettings)
    """Name service."""
    load_balancer: LoadBalancerSettings = Field(default_factory=LoadBalancerSettings)
    """The entry points of the API and the routers."""
    helper: HelperSettings = Field(default_factory=HelperSettings)
    """The machine that serves DNS, DHCP, boot files and time, and runs the installer."""
    bootstrap_node: BootstrapNode = Field(default_factory=BootstrapNode)
    """The temporary node of the `upi` installer."""
    control_plane: Pool = Field(default_factory=Pool)
    """The pool `control-plane`: three nodes unless told otherwise."""
    workers: dict[v.Label, WorkerPool] = Field(default_factory=dict)
    """Worker pools, by name."""
    finish: FinishSettings = Field(default_factory=FinishSettings)
    """Steps after the install. Each can be changed later."""
    storage: dict[v.Label, extras.StorageClass] = Field(default_factory=dict)
    """Storage classes whose claims get volumes by themselves, by name."""
    certificates: extras.CertificateSettings | None = None
    """Certificates of the routers and the API. Default: the cluster's own."""
    publish: extras.PublishSettings | None = None
    """Two ports on the helper for your router to forward to."""
    login: LoginSettings | None = None
    """Logins by LDAP or OpenID Connect."""
    addons: dict[v.Label, Addon] = Field(default_factory=dict)
    """Operators, charts and manifests, by name."""
    gitops: GitOpsSettings | None = None
    """Argo CD, with one root Application."""
    backup: BackupSettings | None = None
    """etcd backups on a timer. Default: none."""
    preflight: PreflightSettings = Field(default_factory=PreflightSettings)
    """Live checks."""


class Secrets(Section):
    proxmox_token: keys.ApiToken | None = Field(None, repr=False)
    """`USER@REALM!NAME=VALUE`. `PROXMOX_VE_API_TOKEN` works too."""
    ssh_private_key: keys.PrivateKey | None = Field(None, repr=False)
    """A key without passphrase that logs in to the helper and the nodes."""
    pull_secret: keys.PullSecret | None = Field(None, repr=False)
    """Registry logins. OKD needs none."""
    admin_passwords: dict[v.AdminName, keys.Password] = Field(default_factory=dict, repr=False)
    """A password for each of `finish.admins`, by name."""
    storage_token: keys.ApiToken | None = Field(None, repr=False)
    """The Proxmox token of the cluster's storage driver. `doctor` prints how to make it."""
    acme_credentials: Annotated[dict[c.Variable, c.Secret], c.Variables] = Field(
        default_factory=dict, repr=False
    )
    """The variables that lego wants for `certificates.dnsProvider`, or `NAME=VALUE` lines."""
    tls_certificate: c.Secret | None = Field(None, repr=False)
    """For `certificates.mode: given`: the certificate and its chain, in PEM."""
    tls_key: c.Secret | None = Field(None, repr=False)
    """Its key, in PEM."""
    gitops_credentials: keys.GitLogin | None = Field(None, repr=False)
    """`USER:TOKEN` for an https repository, or a private key for an SSH one."""
    ldap_bind_password: c.Secret | None = Field(None, repr=False)
    """That of `login.ldap.bindDn`."""
    oidc_client_secret: c.Secret | None = Field(None, repr=False)
    """That of `login.oidc.clientId`."""
    addon_secrets: dict[c.Word, c.Secret] = Field(default_factory=dict, repr=False)
    """What `${secret:NAME}` stands for in the add-ons' manifests and values, by name."""


SECRET_KEYS = tuple(field.alias for field in Secrets.model_fields.values())
