"""The whole rehearsal lab, built to fit a stack file."""

import contextlib
import itertools
import json
from functools import partial
from pathlib import Path

from . import netns
from .hardware import Hardware
from .helper import cgroups
from .helper.container import Container
from .helper.seed import Seed
from .helper.vm import VirtualMachine
from .project import Project
from .proxmox import Proxmox, Site
from .proxmox.boot import IdleMachine
from .site import downloads
from .site.dns import DnsServer
from .site.internet import Internet
from .site.network import BRIDGE, OFFICE_GATEWAY, Network
from .site.proxy import WebProxy
from .site.ssh import JumpHost, KeyPair
from .site.workstation import Workstation
from .stack_file import StackFile
from .tools import IMAGES, require
from .waiting import wait_until

PROGRAMS = ("pulumi", "nmstatectl", "ip", "nft", "dnsmasq", "ssh", "sshd", "qemu-img", "pgrep")
INTERNET_ADDRESS = "203.0.113.10"
MIRROR_ADDRESS = "198.51.100.10"
PULL_SECRET = json.dumps({"auths": {"quay.io": {"auth": "cmVoZWFyc2FsOm5vdC1hLXBhc3N3b3Jk"}}})
FILLER = "/var/filler"
DEBIAN_PACKAGES = {"nfs-utils": "nfs-common"}


class Lab:
    """`with Lab(stack, directory) as lab: lab.pulumi("up")`.

    stack          a stack file, or its settings as a dict; whatever `helper.os` says, it is Debian
    helper         "container", or "vm" for QEMU
    real_firmware  VM names of the nodes that boot in QEMU, by SeaBIOS or OVMF
    real_kubelets  VM names of the workers that run a real kubelet and containerd
    router_dhcp    the router answers DHCP too
    program        Python source for Pulumi to run in place of the checkout's
    """

    def __init__(
        self,
        stack,
        directory,
        helper="container",
        real_firmware=(),
        *,
        real_kubelets=(),
        router_dhcp=False,
        program=None,
    ):
        if helper not in ("container", "vm"):
            raise ValueError(f"helper is 'container' or 'vm', not {helper!r}")
        self.stack = StackFile(stack)
        _use_debian(self.stack)
        self.directory = Path(directory).resolve()
        self.jump_host = self.proxy = self.proxmox = self.kvm = None
        self.external_dns, self.repositories = [], {}
        self._helper_is_vm = helper == "vm"
        self._real_firmware = tuple(real_firmware)
        self._real_kubelets = tuple(real_kubelets)
        self._router_dhcp = router_dhcp
        self._program = program
        self._users = {}
        self._unmanaged_serials = itertools.count(1)
        self._cleanup = contextlib.ExitStack()

    def __enter__(self):
        require(*PROGRAMS, IMAGES / ".stamp", root=True)
        netns.remove_abandoned()
        cgroups.remove_abandoned()
        self.directory.mkdir(parents=True, exist_ok=True)
        try:
            self._build()
        except BaseException:
            self._cleanup.close()
            raise
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    # The user's side. Each of these is described in Project.

    def pulumi(self, *args, **options):
        return self.project.pulumi(*args, **options)

    def start_pulumi(self, *args, **options):
        return self.project.start_pulumi(*args, **options)

    def cli(self, *args, **options):
        return self.project.cli(*args, **options)

    def edit(self, change, value=None):
        self.project.edit(change, value)

    def outputs(self):
        return self.project.outputs()

    def state(self):
        return self.project.state()

    # Looking on, and interfering.

    def ssh(self, address, command, *, check=True, stdin=""):
        """A command's output on a helper. It goes from the router, so it is not counted or cut."""
        result = self._ssh(address, command, stdin)
        if check and result.returncode:
            raise AssertionError(f"{command} failed on {address}:\n{result.stdout}{result.stderr}")
        return result.stdout

    def wait_for_ssh(self, address, timeout=300):
        def logs_in():
            return self._ssh(address, "true").returncode == 0

        wait_until(logs_in, f"SSH on {address}", timeout, interval=0.3)

    @property
    def ssh_connections(self):
        return self.workstation.ssh_connections

    def cut_ssh(self):
        return self.workstation.cut_ssh()

    def client(self, address, resolver=None):
        """A namespace at `address`, which may be on the lab network."""
        return self.network.host("client", address, resolver=resolver or self.network.gateway)

    @contextlib.contextmanager
    def full_disk(self, address, leave_mib=0):
        """Within this, a helper's disk has only so much room."""
        # fallocate keeps what it got when the disk runs out, the blocks reserved for root too.
        self.ssh(address, f"sudo fallocate --length 1T {FILLER}", check=False)
        self.ssh(address, f"sudo truncate --size -{leave_mib}M {FILLER}")
        try:
            yield
        finally:
            self.ssh(address, f"sudo rm {FILLER}")

    def serve_addons(self):
        """Before the install: OLM, Argo CD, the storage drivers, and what the helper fetches."""
        from .okd.cluster.catalogs import Catalogs
        from .okd.cluster.provisioners import Provisioners
        from .site import charts

        charts.publish_tools(self.internet)
        charts.publish_drivers(self.internet)
        self.okd.extensions += [
            lambda cluster: Catalogs(cluster, self.repositories, self.can_pull),
            lambda cluster: Provisioners(cluster, self.proxmox, self.network.nas),
        ]

    def run_jobs(self):
        """Before the install: Kubernetes' Job controller, and pods that run their command."""
        from .okd.cluster.jobs import Jobs

        folders = self.network.nas, self.directory / "disks"
        self.okd.extensions.append(lambda cluster: Jobs(cluster, self._ssh, *folders))

    def can_pull(self, image):
        """With the internet off, only what `mirror` serves as a registry, by its own name."""
        host, _, rest = image.partition("/")
        url = "https://{}/v2/{}/manifests/{}".format(host, *rest.rpartition(":")[::2])
        return self.internet.is_on or self.mirror.page(url).status == 200

    def set_secret(self, key, value):
        self.pulumi("config", "set", "--secret", "--path", f"okd-infra:{key}", stdin=value)

    def start_unmanaged_machine(self, address, *, name="existing"):
        """Boot a Debian machine that Proxmox does not know of and that takes the stack's login."""
        serial = next(self._unmanaged_serials)
        directory = self.directory / f"unmanaged-{serial}"
        directory.mkdir()
        hardware = Hardware(
            vm_id=serial,
            name=name,
            host="",
            mac=f"02:00:00:00:01:{serial:02x}",
            mtu=self.network.mtu,
            switch=self.network.lab_switch,
            bridge=BRIDGE,
            firmware="seabios",
            secure_boot=False,
            has_rng=True,
            cpu_type="host",
            cores=2,
            memory_mib=4096,
            disks={"scsi0": 40},
            boot_order=("scsi0",),
            cdroms={},
            directory=directory,
        )
        seed = Seed(
            hostname=name,
            mac=hardware.mac,
            address=f"{address}/{self.network.subnet.prefixlen}",
            gateway=self.network.gateway,
            nameservers=[self.network.gateway],
            search_domains=[],
            user=self.stack.get("helper.user", "okd"),
            ssh_keys=[self.ssh_key.public],
            upgrade=False,
        )
        machine = self._power_on_helper(hardware, seed, IMAGES / "helper.qcow2")
        self._cleanup.callback(machine.cut_power)
        self.wait_for_ssh(address)
        return machine

    def _build(self):
        stack, directory = self.stack, self.directory
        self.ssh_key = KeyPair(directory / "id_ed25519")
        self.network = self._own(Network(stack, directory, router_dhcp=self._router_dhcp))
        self._build_web()
        if stack.get("dns.mode") == "external":
            self.external_dns = [self._dns_server(ip) for ip in stack.get("dns.servers", [])]
        if destination := stack.get("helper.jumpHost"):
            self.jump_host = self._own(
                JumpHost(self.network, destination, self.ssh_key.public, directory / "jump")
            )
        self.workstation = Workstation(
            self.network, directory / "home", routed_to_lab=not self.jump_host
        )
        self.okd = None if self._program else self._own(self._make_okd())
        power_on_node = self.okd.power_on if self.okd else lambda _hardware: IdleMachine()
        self.secrets = {"sshPrivateKey": self.ssh_key.private}
        if stack.get("proxmox"):
            site = Site(self.network, self._power_on_helper, power_on_node)
            self.proxmox = self._own(Proxmox(stack, directory / "proxmox", site))
            self.secrets["proxmoxToken"] = self.proxmox.token.text
        elif stack.get("libvirt"):
            self._build_kvm(power_on_node)
        if stack.get("cluster.distribution") == "openshift":
            self.secrets["pullSecret"] = PULL_SECRET
        self.project = self._own(
            Project(self.workstation, directory, stack, self.secrets, program=self._program)
        )

    def _build_kvm(self, power_on_node):
        from .kvm.guests import Guests
        from .kvm.host import KvmHost

        directory, helper = self.directory / "kvm", f"{self.stack.get('cluster.name')}-helper"
        self.kvm = self.workstation.kvm = self._own(KvmHost(self.workstation.namespace, directory))
        real = {*self._real_firmware, *[helper] * self._helper_is_vm}
        container = partial(Container, network=self.network)
        self.guests = self._own(Guests(self.kvm, directory, container, power_on_node, real))

    def _build_web(self):
        self.internet = self._own(Internet(self.network, INTERNET_ADDRESS))
        downloads.publish_defaults(self.internet, self.directory, bootable_image=self._helper_is_vm)
        # The site's own, so a helper reaches it even where the internet needs the proxy.
        self.mirror = self._own(Internet(self.network, MIRROR_ADDRESS))
        self.mirror.publish(downloads.APT_MIRROR, IMAGES / "mirror")
        if proxy := self.stack.get("cluster.proxy"):
            urls = [proxy[scheme] for scheme in ("http", "https") if scheme in proxy]
            self.proxy = self._own(WebProxy(self.network, urls))
            self.network.block_from_lab(INTERNET_ADDRESS)

    def _dns_server(self, address):
        host = self.network.host("dns", address)
        return self._own(DnsServer(host, self.directory / host.name, upstream=OFFICE_GATEWAY))

    def _make_okd(self):
        from .okd import Okd

        return Okd(
            self.internet,
            self.directory / "okd",
            version=str(self.stack.get("cluster.version")),
            distribution=self.stack.get("cluster.distribution", "okd"),
            real_firmware=self._real_firmware,
            real_kubelets=self._real_kubelets,
        )

    def _power_on_helper(self, hardware, seed, image):
        if seed and seed.address and seed.user:
            self._users[seed.address.partition("/")[0]] = seed.user
        if self._helper_is_vm:
            return VirtualMachine(hardware, seed, image)
        return Container(hardware, seed, self.network)

    def _ssh(self, address, command, stdin=""):
        user = self._users.get(address, "okd" if self.kvm else "debian")
        return (self.kvm.namespace if self.kvm else self.network.router).run(
            *("ssh", "-F", "none", "-i", self.ssh_key.path, "-o", "IdentityAgent=none"),
            *("-o", "BatchMode=yes", "-o", "ConnectTimeout=10", "-o", "ServerAliveInterval=10"),
            *("-o", "StrictHostKeyChecking=no", "-o", "UserKnownHostsFile=/dev/null"),
            *("-o", "LogLevel=error", f"{user}@{address}", command),
            input=stdin,
            check=False,
        )

    def _own(self, part):
        self._cleanup.callback(part.close)
        return part


def _use_debian(stack):
    """No other distribution's image or packages are in the lab."""
    if stack.get("helper.os", "debian") != "debian":
        stack.set("helper.os", "debian")
        if packages := stack.get("helper.packages"):
            stack.set("helper.packages", [DEBIAN_PACKAGES.get(name, name) for name in packages])
