"""Every setting of a stack. The reference and the JSON Schema are generated from this file."""

from ipaddress import IPv4Network
from typing import Annotated, Literal

from pydantic import Field

from okd_infra.config import cluster_services, keys, urls
from okd_infra.config import cluster_values as c
from okd_infra.config import on_change as on
from okd_infra.config import values as v
from okd_infra.config.addons import Addon
from okd_infra.config.address_range import AddressRange
from okd_infra.config.alerts import AlertSettings, Webhook
from okd_infra.config.gitops import GitOpsSettings
from okd_infra.config.logins import LoginSettings
from okd_infra.config.section import Section
from okd_infra.config.values import Choice, Many, whole_number

MOST_MACHINES = 2000

_SSH_KEYS = on.nodes(
    "Changes the keys that open the nodes.", "These keys no longer open the nodes."
)
_MANIFESTS = on.nodes("Applies the objects that differ from those of the last update.")
_PROXY = on.nodes("Tries the new way to the registries, and gives it to the helper and the nodes.")
_TRUST = on.nodes(
    "Changes the CAs of the nodes, the helper, logins, GitOps and the Proxmox CSI driver. "
    "CRI-O restarts on each node."
)
_MIRRORS = on.nodes("Tries each new mirror, and changes where the nodes pull images from.")
_OFFLINE = on.nodes(
    "Takes every file from cluster.downloadMirror, and every image from this registry. "
    "Turns OperatorHub's default sources off.",
    "Takes the registry from the nodes' mirrors. "
    "OperatorHub's default sources stay off until finish.defaultCatalogs is true.",
)
_IMAGE_CACHE = on.nodes(
    "Starts the cache on the helper, and gives the nodes its CA and then its mirrors.",
    "Stops the cache, so the nodes pull from the source, and takes its mirrors and CA from them.",
)
_PULL_SECRET = on.nodes("Changes the registry logins of the cluster and of the image cache.")
_NEW_HOSTS = on.new_machines("New VMs are spread over these hosts. No node moves.")
_NEW_DISKS = on.new_machines("New disks are created there. No disk moves.")
_NEXT_IMAGE = on.new_machines("The next new helper VM gets this image. The current VM stays.")
_MOVES_NICS = on.update("Moves the first NIC of every VM to that network, while the VMs run.")
_RESOLVERS = on.update(
    "Changes the DNS servers of the helper and the nodes. "
    "Going from the helper's DNS server to your own is refused."
)
_LOAD_BALANCER = on.update("Reconfigures HAProxy, keepalived and DNS on the helper.")
_GIVEN_CERTIFICATE = on.update("With certificates.mode: given, the routers and the API serve it.")
_LOGIN_SECRET = on.update("Updates the login's Secret. The OAuth server rolls out.")


class Proxy(Section):
    http: Annotated[urls.ProxyUrl | None, on.hidden(_PROXY)] = Field(None, repr=False)
    """Proxy for plain HTTP. It may hold a percent-encoded login; then store it with `--secret`."""
    https: Annotated[urls.ProxyUrl | None, on.hidden(_PROXY)] = Field(None, repr=False)
    """Proxy for HTTPS."""
    no_proxy: Annotated[tuple[urls.NoProxy, ...], Many, _PROXY] = ()
    """Domains, addresses and networks to reach directly, besides the cluster's own."""


class ImageMirror(Section):
    source: v.Repository
    """The repository that the release names."""
    mirrors: Annotated[tuple[v.Repository, ...], Many, Field(min_length=1)]
    """Repositories to try first, in order."""


class Offline(Section):
    registry: Annotated[v.Repository, _OFFLINE]
    """Where oc-mirror has put the images, such as `registry.lab.example:8443/okd`."""


class Capabilities(Section):
    baseline: v.Baseline = "vCurrent"
    """The set to start from: `None`, `v4.11` to `v4.18`, or `vCurrent`, which is all."""
    add: Annotated[tuple[c.Word, ...], Many] = ()
    """Capabilities to add to that set, such as `Ingress`. None can be removed later."""


class ClusterSettings(Section):
    name: Annotated[v.Label, on.FROZEN]
    """The cluster's name. Its DNS zone is `NAME.BASEDOMAIN`."""
    base_domain: Annotated[v.Domain, on.FROZEN]
    """The domain above the cluster's zone."""
    version: Annotated[v.Version, on.UPGRADE]
    """The release to install. After the install, it is the target of `okd-infra upgrade`."""
    distribution: Annotated[Literal["okd", "openshift"], Choice, on.FROZEN] = "okd"
    """`openshift` needs the `pullSecret` secret."""
    installer: Annotated[Literal["upi", "agent"], Choice, on.FROZEN] = "upi"
    """`upi` uses a bootstrap VM; `agent` needs none."""
    boot: Annotated[Literal["pxe", "iso"], Choice, on.FROZEN] = "pxe"
    """How nodes start their install. `iso` needs the agent installer."""
    pod_network: Annotated[v.Network, on.FROZEN] = IPv4Network("10.128.0.0/14")
    """Addresses for pods."""
    host_prefix: Annotated[int, whole_number(8, 28), on.FROZEN] = 23
    """Prefix length of each node's share of `podNetwork`."""
    service_network: Annotated[v.Network, on.FROZEN] = IPv4Network("172.30.0.0/16")
    """Addresses for services."""
    ssh_keys: Annotated[tuple[keys.PublicKey, ...], v.Lines, on.hidden(_SSH_KEYS)] = ()
    """More public keys that may log in to the nodes as `core`."""
    manifests: Annotated[v.Folder | None, _MANIFESTS] = None
    """A folder of manifests that the install has too, relative to the program or stack file."""
    capabilities: Annotated[
        Capabilities | None,
        on.OnChange(on.Rule.GROW_ONLY, "Turns on new capabilities. Taking one away is refused."),
    ] = None
    """The release's optional parts, for a smaller cluster. Default: all."""
    okderators_tag: Annotated[
        c.Word | None, on.update("Updates the CatalogSource okderators, if an add-on uses it.")
    ] = None
    """Pins the tag of OKD's catalog. Default: the newest that exists, up to the running release."""
    proxy: Annotated[Proxy | None, _PROXY] = None
    """A web proxy for the cluster and for the helper's downloads."""
    trust_bundle: Annotated[keys.TrustBundle | None, on.hidden(_TRUST)] = None
    """PEM certificates that the nodes and the helper trust as well."""
    image_mirrors: Annotated[tuple[ImageMirror, ...], on.ordered(_MIRRORS)] = ()
    """Registries that hold copies of the release's images."""
    download_mirror: Annotated[
        urls.BaseUrl | None, on.update("Changes where the helper's later downloads come from.")
    ] = None
    """Serves the folder that `okd-infra mirror` fills: the installer, `oc`, boot files, tools."""
    offline: Annotated[Offline | None, _OFFLINE] = None
    """Use no internet: every file comes from `downloadMirror`, and every image from a registry."""
    install_timeout: Annotated[v.Seconds, on.AT_ONCE] = 2 * 3600
    """How long `pulumi up` waits for nodes and operators."""
    drain_timeout: Annotated[v.Seconds, on.AT_ONCE] = 600
    """How long the drain of a node may take."""

    @property
    def release(self) -> tuple[int, int]:
        major, minor, *_ = self.version.split(".")
        return int(major), int(minor)

    @property
    def cpu_level(self) -> int:
        """The x86-64 level that this release's boot image needs."""
        return 3 if self.release >= ((4, 20) if self.distribution == "okd" else (5, 0)) else 2


class ProxmoxSettings(Section):
    endpoint: Annotated[urls.Endpoint, on.hidden(on.AT_ONCE)]
    """The API's address. The port defaults to 8006, so write `:443` for a reverse proxy."""
    insecure: Annotated[v.Flag, on.AT_ONCE] = False
    """Do not verify the API's certificate. For a private CA, set `SSL_CERT_FILE` instead."""
    hosts: Annotated[tuple[v.ProxmoxHost, ...], Many, Field(min_length=1), _NEW_HOSTS] = ("pve",)
    """Hosts to spread new VMs over."""
    storage: Annotated[v.Storage, _NEW_DISKS] = "local-lvm"
    """Storage for VM disks."""
    image_storage: Annotated[
        v.Storage,
        on.update("Downloads the helper's image to that storage. Later ISOs go there too."),
    ] = "local"
    """Storage for the helper's image (content `import`) and for ISOs (content `iso`)."""
    bridge: Annotated[v.Bridge, _MOVES_NICS] = "vmbr0"
    """The bridge of the lab network."""
    vlan: Annotated[Annotated[int, whole_number(1, 4094)] | None, _MOVES_NICS] = None
    """A VLAN tag for every NIC."""
    firmware: Annotated[Literal["bios", "uefi"], Choice, on.FROZEN] = "bios"
    """The nodes' firmware."""
    cpu_type: Annotated[v.CpuType, on.RESTART] = "host"
    """The CPU model that VMs see."""
    disk_cache: Annotated[
        Literal["none", "directsync", "writethrough", "writeback", "unsafe"], Choice, on.RESTART
    ] = "none"
    """Cache mode of every disk."""
    pool: Annotated[
        v.ResourcePool | None,
        on.update("Puts the VMs in that resource pool.", "The VMs stay in the resource pool."),
    ] = None
    """An existing resource pool to put the VMs in, such as `lab` or `lab/okd`."""
    start_order: Annotated[
        v.Flag, on.update("Changes the VMs' start order, for a host's next boot.")
    ] = False
    """Start helpers before nodes when a host boots. The token needs `Sys.Modify` on `/`."""
    ha: Annotated[
        v.Flag,
        on.update(
            "Registers the helpers and nodes with Proxmox HA, with no restart. "
            "HA migrates etcd members or helpers that share a host.",
            "Removes our resources and rules from Proxmox HA. The VMs keep running.",
        ),
    ] = False
    """Have [Proxmox HA](proxmox-ha.md) restart the VMs. The token needs `Sys.Console` on `/`."""


class LibvirtSettings(Section):
    uri: Annotated[urls.LibvirtUri, on.AT_ONCE]
    """`qemu:///system`, or `qemu+ssh://USER@HOST/system`."""
    pool: Annotated[v.LibvirtName, _NEW_DISKS] = "default"
    """The storage pool for disks and ISOs. It must be a folder."""
    bridge: Annotated[v.LibvirtName | None, on.RESTART] = None
    """A bridge of the host that carries `network.cidr`. Default: a new NAT network."""
    firmware: Annotated[Literal["bios", "uefi"], Choice, on.FROZEN] = "bios"
    """The nodes' firmware."""


class NetworkSettings(Section):
    cidr: Annotated[v.Network, on.FROZEN]
    """The network of the helper and the nodes."""
    gateway: Annotated[v.Address | None, on.FROZEN] = None
    """The network's router. Default: the network's first address."""
    range: Annotated[
        AddressRange | None,
        on.new_machines("New machines get their addresses from it. Moving a machine is refused."),
    ] = None
    """The addresses that may be derived, such as `192.168.40.10-39`. Default: all of `cidr`."""
    addressing: Annotated[Literal["dhcp", "static"], Choice, on.FROZEN] = "dhcp"
    """`static` runs no DHCP server, and needs `cluster.boot: iso`."""
    mtu: Annotated[int, whole_number(1280, 9216), on.FROZEN] = 1500
    """MTU of every NIC."""
    ntp_servers: Annotated[
        tuple[v.Host, ...], Many, on.update("Changes the time sources of chrony on the helper.")
    ] = ()
    """Time sources of the helper, which serves the nodes. Default: the public NTP pool."""


class DnsSettings(Section):
    mode: Annotated[Literal["helper", "external"], Choice, _RESOLVERS] = "helper"
    """Which DNS server has the cluster's records: the helper's, or your own."""
    forwarders: Annotated[
        tuple[v.Address, ...],
        Many,
        on.ordered(on.update("Changes where the helper's DNS server forwards queries.")),
    ] = ()
    """Upstream DNS servers. Default: the gateway; behind libvirt's NAT, the host's resolver."""
    servers: Annotated[
        tuple[v.Address, ...], Many, Field(max_length=3), on.ordered(_RESOLVERS)
    ] = ()
    """Your own servers, for `external`. Nodes may ask any, so each needs the cluster's records."""
    records: Annotated[
        dict[c.RecordName, c.RecordTarget],
        on.update(
            "The helper's DNS server answers with this record.",
            "Removes this record from the helper's DNS server.",
        ),
    ] = Field(default_factory=dict)
    """Extra DNS names, each with an address, `api` or `ingress`. A name may start with `*.`."""


class LoadBalancerSettings(Section):
    mode: Annotated[
        Annotated[Literal["helper", "dns", "cluster", "external"], Choice] | None, _LOAD_BALANCER
    ] = None
    """The load balancer for the API and ingress. Default: `dns` for one node, else `helper`."""
    vip: Annotated[v.Address | None, _LOAD_BALANCER] = None
    """The virtual IP of two helpers, which `network.range` can supply, or your load balancer's."""
    api_vip: Annotated[v.Address | None, _LOAD_BALANCER] = None
    """The API's address, for `cluster` or `external`. For `cluster`, `network.range` has one."""
    ingress_vip: Annotated[v.Address | None, _LOAD_BALANCER] = None
    """The routers' address, in the same way as `apiVip`."""


class ExtraDisk(Section):
    size: v.GiB
    """Size of the disk."""
    storage: v.Storage | None = None
    """The disk's storage. Default: the storage of the first disk."""


class PciDevice(Section):
    mapping: c.Word
    """The name of a resource mapping in Proxmox."""


class Nic(Section):
    bridge: v.Bridge
    """The bridge that the NIC is attached to."""
    vlan: Annotated[int, whole_number(1, 4094)] | None = None
    """A VLAN tag."""
    mtu: Annotated[int, whole_number(576, 9216)] = 1500
    """The NIC's MTU."""
    first_ip: c.Interface | None = None
    """The first node's address, such as `10.0.50.11/24`; the others follow. Default: none."""


class Sizes(Section):
    cores: Annotated[v.Cores | None, on.MACHINE_RESTART] = None
    """Virtual CPUs."""
    memory: Annotated[v.MiB | None, on.MACHINE_RESTART] = None
    """Memory, with a unit."""
    disk: Annotated[v.GiB | None, on.DISK_GROWS] = None
    """Size of the first disk, with a unit."""
    storage: Annotated[v.Storage | None, on.MACHINE_MOVES] = None
    """The storage of the first disk. Default: `proxmox.storage` or `libvirt.pool`."""


class NodeSizes(Sizes):
    extra_disks: Annotated[
        Annotated[tuple[ExtraDisk, ...], Field(max_length=29)] | None, on.EXTRA_DISKS_GROW
    ] = None
    """Blank disks in addition to the first disk."""
    labels: Annotated[
        dict[c.LabelKey, c.LabelValue],
        on.per_machine(on.update("Changes the labels of {machines}.")),
    ] = Field(default_factory=dict)
    """Labels of the Node. A node's labels are added to those of its pool."""
    taints: Annotated[
        Annotated[tuple[c.Taint, ...], Many] | None,
        on.per_machine(
            on.update("Changes the taints of {machines}. A new NoExecute taint evicts pods.")
        ),
    ] = None
    """Taints of the Node, each as `KEY=VALUE:EFFECT` or `KEY:EFFECT`."""
    pci: Annotated[
        Annotated[tuple[PciDevice, ...], Field(max_length=16)] | None, on.MACHINE_RESTART
    ] = None
    """PCI devices of the host to pass through."""
    nics: Annotated[
        Annotated[tuple[Nic, ...], Field(max_length=7)] | None,
        on.per_machine(
            on.update(
                "Changes the extra NICs of {machines}. "
                "A new bridge, VLAN or MTU briefly cuts that link, on all of them at once."
            )
        ),
    ] = None
    """Extra NICs. Each gets a route only to its own network."""


class Placement(Section):
    ip: Annotated[v.Address | None, on.MACHINE_FROZEN] = None
    """The IP address. Default: derived."""
    mac: Annotated[v.Mac | None, on.MACHINE_FROZEN] = None
    """The MAC address of the first NIC. Default: derived."""
    vm_id: Annotated[v.VmId | None, on.MACHINE_FROZEN] = None
    """The Proxmox VM id. Default: derived."""
    host: Annotated[v.ProxmoxHost | None, on.MACHINE_MOVES] = None
    """The Proxmox host to create the VM on. Default: one of `proxmox.hosts`."""


class Named(Section):
    name: Annotated[v.Label, on.MACHINE_LIST]
    """The node's name within the cluster's zone."""


class OwnMachine(Section):
    existing: Annotated[v.Flag, on.MACHINE_FROZEN] = False
    """Your own machine, such as bare metal. It gets no VM, and needs `mac` and `installDisk`."""
    install_disk: Annotated[v.DiskPath | None, on.per_machine(on.MACHINE_REINSTALLS)] = None
    """The disk of an existing machine that the install erases, such as `/dev/nvme0n1`."""
    erase_other_disks: Annotated[v.Flag, on.MACHINE_REINSTALLS] = False
    """Let the agent installer erase the boot sector of the machine's other bootable disks."""


class Node(NodeSizes, OwnMachine, Placement, Named):
    pass


class BootstrapNode(Sizes, OwnMachine, Placement):
    name: Annotated[v.Label, on.MACHINE_LIST] = "bootstrap"
    """The bootstrap node's name within the cluster's zone."""


class Pool(NodeSizes):
    count: Annotated[Annotated[int, whole_number(0, MOST_MACHINES)] | None, on.MACHINE_FROZEN] = (
        None
    )
    """Number of nodes, named `POOL-1`, `POOL-2` and so on."""
    first_ip: Annotated[v.Address | None, on.MACHINE_FROZEN] = None
    """With `count`, the first node's address; the others follow. Default: derived."""
    nodes: Annotated[tuple[Node, ...] | None, on.MACHINE_FROZEN] = None
    """Named nodes, instead of `count`."""
    hosts: Annotated[tuple[v.ProxmoxHost, ...], Many, _NEW_HOSTS] = ()
    """Hosts to spread this pool's new VMs over. Default: `proxmox.hosts`."""


class WorkerPool(Pool):
    count: Annotated[Annotated[int, whole_number(0, MOST_MACHINES)] | None, on.MACHINE_LIST] = None
    """Number of nodes, named `POOL-1`, `POOL-2` and so on."""
    nodes: Annotated[tuple[Node, ...] | None, on.MACHINE_LIST] = None
    """Named nodes, instead of `count`."""
    infra: Annotated[
        v.Flag,
        on.update(
            "Labels the pool's nodes infra.", "Removes the label infra from the pool's nodes."
        ),
    ] = False
    """Label these nodes `infra` and run the routers on them."""
    delete_data: Annotated[
        v.Flag,
        on.update(
            "Nodes that leave this pool are deleted with their data.",
            "Nodes that hold data can no longer leave this pool.",
        ),
    ] = False
    """Let a node be deleted with its extra disks, and with the volumes that only it can reach."""


class HelperSettings(Sizes, Placement):
    mac: Annotated[v.Mac | None, on.per_machine(on.NEW_HELPER)] = None
    """The MAC address of the first NIC. Default: derived."""
    vm_id: Annotated[v.VmId | None, on.per_machine(on.NEW_HELPER)] = None
    """The Proxmox VM id. Default: derived."""
    host: Annotated[v.ProxmoxHost | None, on.per_machine(on.NEW_HELPER)] = None
    """The Proxmox host to create the VM on. Default: one of `proxmox.hosts`."""
    name: Annotated[v.Label, on.NEW_HELPER] = "helper"
    """The helper's name. A second one is `NAME-2`."""
    count: Annotated[int, whole_number(1, 2), on.MACHINE_LIST] = 1
    """Two helpers share `loadBalancer.vip`. Adding or removing one reboots the nodes."""
    first_ip: Annotated[v.Address | None, on.MACHINE_FROZEN] = None
    """Another name for `ip`; a second helper takes the next address."""
    os: Annotated[Literal["debian", "almalinux", "rocky", "fedora"], Choice, on.NEW_HELPER] = (
        "debian"
    )
    """The helper's distribution."""
    image_url: Annotated[urls.Url | None, _NEXT_IMAGE] = None
    """A qcow2 cloud image of `os`, instead of the stock one."""
    image_sha256: Annotated[v.Sha256 | None, _NEXT_IMAGE] = None
    """Checksum that the image is verified against."""
    existing: Annotated[v.Flag, on.FROZEN] = False
    """Use the machine at `ip` and make no VM. `user` needs sudo without a password."""
    user: Annotated[v.UserName, on.NEW_HELPER] = "okd"
    """The SSH user."""
    host_key: Annotated[
        keys.HostKey | None,
        on.hidden(
            on.update(
                "The helper must show this host key.", "Trusts the host key that the helper shows."
            )
        ),
    ] = None
    """The SSH host key of an existing machine. Default: the key seen at the first connection."""
    jump_host: Annotated[urls.JumpHost | None, on.AT_ONCE] = None
    """`USER@HOST[:PORT]` to reach the helper through. It must accept `sshPrivateKey`."""
    timezone: Annotated[
        v.Timezone | None,
        on.update("Sets the helper's time zone.", "The helper keeps its time zone."),
    ] = None
    """The helper's time zone. Default: the time zone of its image."""
    packages: Annotated[
        tuple[v.Package, ...],
        Many,
        on.update("Installs the new packages on the helper. None is uninstalled."),
    ] = ()
    """More packages to install."""
    package_mirror: Annotated[
        urls.BaseUrl | None, on.update("Changes where the helper gets packages.")
    ] = None
    """A mirror of the distribution's packages."""
    security_updates: Annotated[
        v.Flag | None, on.update("Turns the helper's daily security updates on or off.")
    ] = None
    """Install the distribution's security updates every night. Default: yes, unless `existing`."""
    image_cache: Annotated[v.Flag, _IMAGE_CACHE] = False
    """Run a pull-through cache, so that each release image is downloaded once."""


class FinishSettings(Section):
    registry: Annotated[
        Annotated[
            Literal["emptyDir", "claim", "removed"],
            v.parsed_by(lambda word: word.lower().replace("emptydir", "emptyDir")),
        ]
        | None,
        on.update(
            "Reconfigures the image registry. Images are not copied to the new storage.",
            "The image registry stays as it is.",
            loses_data=lambda old, new: old == "emptyDir" and new is not None,
        ),
    ] = None
    """Storage of the internal image registry. Default: leave it as it is."""
    nfs: Annotated[
        v.Flag,
        on.creates(
            "Exports NFS from the helper, creates its storage class, and protects the helper's VM.",
            "Deletes the NFS storage class, unless a PVC uses it. Its folders stay.",
        ),
    ] = False
    """Serve a default storage class from the helper's disk. That VM is then protected."""
    nfs_volumes: Annotated[
        int, whole_number(1, 500), on.update("Changes the number of volumes of finish.nfs.")
    ] = 20
    """How many PVCs the storage class of `nfs` can bind."""
    default_catalogs: Annotated[
        v.Flag | None,
        on.update(
            "Changes OperatorHub's default sources.", "OperatorHub's sources stay as they are."
        ),
    ] = None
    """Turn OperatorHub's default sources on or off. Default: unchanged; offline, off."""
    admins: Annotated[
        tuple[v.AdminName, ...],
        Many,
        on.update("Updates the password logins. A removed administrator's sessions end."),
    ] = ()
    """Cluster administrators who log in with a password from the `adminPasswords` secret."""
    remove_kubeadmin: Annotated[
        v.Flag,
        on.update(
            "Deletes the user kubeadmin. This cannot be undone.",
            "kubeadmin stays deleted.",
            loses_data=lambda _, new: new,
        ),
    ] = False
    """Delete kubeadmin permanently, once one of `admins` has logged in."""
    snapshot: Annotated[
        v.Flag, on.update("Takes a snapshot of every node's VM, once.", "The snapshots stay.")
    ] = False
    """Take a snapshot of every node's VM, once. It never includes a PVC's disk."""


class BackupSettings(Section):
    schedule: Annotated[v.Schedule, on.update("Changes the backup timer on the helper.")] = "daily"
    """`hourly`, `daily`, `weekly`, or daily at a time such as `"02:30"`, in `helper.timezone`."""
    keep: Annotated[
        int,
        whole_number(1, 1000),
        on.update(
            "The next scheduled backup deletes all but this many.",
            loses_data=lambda old, new: new < old,
        ),
    ] = 7
    """How many backups to keep, on the helper and in `to`."""
    to: Annotated[
        v.Export | None,
        on.update(
            "Copies the backups there. Those in the old place stay.",
            "Stops copying backups. The copies stay.",
        ),
    ] = None
    """An NFS export, `SERVER:/PATH`, that gets a copy of each backup."""


class PreflightSettings(Section):
    skip: Annotated[
        tuple[v.Label, ...],
        Many,
        on.update("Changes which live checks run. The cluster does not change."),
    ] = ()
    """Names of live checks to skip, as `okd-infra doctor` prints them."""


class Settings(Section):
    cluster: ClusterSettings
    """What to install."""
    proxmox: Annotated[ProxmoxSettings | None, on.FROZEN] = None
    """Where the VMs run. A lab of existing machines has neither this nor `libvirt`."""
    libvirt: Annotated[LibvirtSettings | None, on.FROZEN] = None
    """One Linux machine with KVM, instead of `proxmox`."""
    network: NetworkSettings
    """The lab's network."""
    bootstrap: Annotated[v.Flag, on.MACHINE_LIST] = True
    """Set to false after the install to delete the bootstrap node."""
    protect: Annotated[
        v.Flag, on.update("pulumi destroy will refuse.", "pulumi destroy will no longer refuse.")
    ] = False
    """Make `pulumi destroy` refuse."""
    dns: DnsSettings = Field(default_factory=DnsSettings)
    """DNS for the cluster."""
    load_balancer: LoadBalancerSettings = Field(default_factory=LoadBalancerSettings)
    """The load balancer for the API and the routers."""
    helper: HelperSettings = Field(default_factory=HelperSettings)
    """The machine that serves DNS, DHCP, boot files and time, and runs the installer."""
    bootstrap_node: BootstrapNode = Field(default_factory=BootstrapNode)
    """The temporary node of the `upi` installer."""
    control_plane: Pool = Field(default_factory=Pool)
    """The pool `control-plane`. Default: three nodes."""
    workers: Annotated[dict[v.Label, WorkerPool], on.update("")] = Field(default_factory=dict)
    """Worker pools, by name."""
    finish: FinishSettings = Field(default_factory=FinishSettings)
    """Steps after the install. Each can be changed later."""
    storage: Annotated[
        dict[v.Label, cluster_services.StorageClass],
        on.creates(
            "Creates this StorageClass, and installs its CSI driver if need be.",
            "Deletes this StorageClass; its volumes stay. Removing a CSI driver's last class "
            "also uninstalls the driver, which fails while a PVC uses it.",
        ),
    ] = Field(default_factory=dict)
    """Storage classes that provision a volume for each PVC, by name."""
    certificates: Annotated[
        cluster_services.CertificateSettings | None,
        on.update(
            "The routers and the API get a new certificate.",
            "The routers and the API go back to the default certificates.",
        ),
    ] = None
    """Certificates of the routers and the API. Default: the ones that the cluster generates."""
    publish: Annotated[
        cluster_services.PublishSettings | None,
        on.update(
            "HAProxy on the helper opens two ports for these domains.",
            "HAProxy on the helper closes the published ports.",
        ),
    ] = None
    """Two ports on the helper for your router to forward to."""
    login: Annotated[
        LoginSettings | None,
        on.update(
            "Sets up these logins.", "Removes the LDAP and OIDC logins. Their users' sessions end."
        ),
    ] = None
    """Logins by LDAP or OpenID Connect."""
    addons: Annotated[
        dict[v.Label, Addon], on.creates("Applies this add-on.", "Uninstalls this add-on.")
    ] = Field(default_factory=dict)
    """Operators, charts and manifests, by name."""
    gitops: Annotated[
        GitOpsSettings | None,
        on.creates(
            "Installs Argo CD, and creates the Application root.",
            "Removes the Application root and uninstalls Argo CD. What it has deployed stays.",
        ),
    ] = None
    """Argo CD, with one root Application."""
    backup: Annotated[
        BackupSettings | None,
        on.update(
            "Makes an etcd backup, and starts a timer on the helper.",
            "Stops the timer. The backups stay.",
        ),
    ] = None
    """etcd backups on a timer. Default: none."""
    alerts: Annotated[
        AlertSettings | None,
        on.update("Changes which of the cluster's alerts Alertmanager sends to alertsWebhook."),
    ] = None
    """Which alerts go to the `alertsWebhook` secret. That secret alone turns alerts on."""
    preflight: PreflightSettings = Field(default_factory=PreflightSettings)
    """Live checks before an update."""

    @property
    def certificate_mode(self) -> str | None:
        return self.certificates.mode if self.certificates else None


class Secrets(Section):
    proxmox_token: Annotated[keys.ApiToken | None, on.AT_ONCE] = Field(None, repr=False)
    """`USER@REALM!NAME=VALUE`. `PROXMOX_VE_API_TOKEN` works too."""
    ssh_private_key: Annotated[
        keys.PrivateKey | None,
        on.update("Replaces the key on the helpers and the nodes. No node restarts."),
    ] = Field(None, repr=False)
    """A key without passphrase that logs in to the helper and the nodes."""
    pull_secret: Annotated[keys.PullSecret | None, _PULL_SECRET] = Field(None, repr=False)
    """Registry logins. OKD needs none."""
    admin_passwords: Annotated[
        dict[v.AdminName, keys.Password],
        on.update(
            "Sets this password, if finish.admins has the name. A change ends its sessions.",
            "Forgets this password.",
        ),
    ] = Field(default_factory=dict, repr=False)
    """A password for each of `finish.admins`, by name."""
    storage_token: Annotated[
        keys.ApiToken | None,
        on.update(
            "Updates and restarts the controller of the Proxmox CSI driver, if it is installed."
        ),
    ] = Field(None, repr=False)
    """The Proxmox token of the cluster's CSI driver. `doctor` prints how to create it."""
    acme_credentials: Annotated[
        dict[c.Variable, c.Secret],
        c.Variables,
        on.update("The helper uses it for the next ACME certificate."),
    ] = Field(default_factory=dict, repr=False)
    """lego's variables for `certificates.dnsProvider`, as a mapping or as `NAME=VALUE` lines."""
    tls_certificate: Annotated[c.Secret | None, _GIVEN_CERTIFICATE] = Field(None, repr=False)
    """For `certificates.mode: given`: the certificate and its chain, in PEM."""
    tls_key: Annotated[c.Secret | None, _GIVEN_CERTIFICATE] = Field(None, repr=False)
    """The private key of `tlsCertificate`, in PEM."""
    gitops_credentials: Annotated[
        keys.GitLogin | None, on.update("Updates Argo CD's login to the repository.")
    ] = Field(None, repr=False)
    """`USER:TOKEN` for an https repository, or a private key for an SSH one."""
    ldap_bind_password: Annotated[c.Secret | None, _LOGIN_SECRET] = Field(None, repr=False)
    """The password of `login.ldap.bindDn`."""
    oidc_client_secret: Annotated[c.Secret | None, _LOGIN_SECRET] = Field(None, repr=False)
    """The client secret of `login.oidc.clientId`."""
    alerts_webhook: Annotated[
        Webhook | None,
        on.update(
            "Sends a test message there, and from then on the helper's and Alertmanager's alerts.",
            "Stops the helper's alerts, and removes the webhook from Alertmanager.",
        ),
    ] = Field(None, repr=False)
    """A URL that accepts Alertmanager's webhook messages. It may hold a login."""
    addon_secrets: Annotated[
        dict[c.Word, c.Secret], on.update("Applies each add-on again that uses this secret.")
    ] = Field(default_factory=dict, repr=False)
    """The values that replace `${secret:NAME}` in the add-ons' manifests and values, by name."""


SECRET_KEYS = tuple(field.alias for field in Secrets.model_fields.values())
