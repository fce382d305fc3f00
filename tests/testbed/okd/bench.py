"""A plain site for testing the OKD stand-ins alone: no Pulumi, Proxmox or product."""

import contextlib
import io
import json
import socket
import subprocess
import sys
import tarfile
from dataclasses import replace

import yaml

from ..hardware import Hardware
from ..site.authority import CA_FILE
from ..site.dns import DnsServer
from ..site.internet import Internet
from ..site.network import BRIDGE, Network
from ..site.ssh import KeyPair
from ..stack_file import StackFile
from ..tools import IMAGES, SEARCH_PATH, find, require
from ..waiting import wait_until
from . import Okd, wire
from .cluster import control_plane

VERSION = "4.20.0-okd-scos.6"
ZONE = "okd.lab.example"
SUBNET = "192.168.77"
GATEWAY, HELPER = f"{SUBNET}.1", f"{SUBNET}.2"
FILES = f"http://{HELPER}:8080"
PULL_SECRET = json.dumps({"auths": {"fake": {"auth": "aWQ6cGFzcw=="}}})
MACHINES = {
    "bootstrap": 10,
    **{f"master-{n}": 10 + n for n in (1, 2, 3)},
    **{f"worker-{n}": 20 + n for n in (1, 2, 3)},
}
IPXE = IMAGES / "mirror/pool"


def address(name):
    return f"{SUBNET}.{MACHINES[name]}"


def mac(name):
    return f"bc:24:11:00:00:{MACHINES[name]}"


def static_address(name):
    return f"ip={address(name)}::{GATEWAY}:255.255.255.0:{name}.{ZONE}::none:{HELPER}"


class Bench(contextlib.ExitStack):
    """A router, an internet, and a helper with dnsmasq, HAProxy and `files` on port 8080."""

    def __init__(self, directory, real_firmware=(), *, router_dhcp=False):
        super().__init__()
        programs = (*control_plane.PROGRAMS, "dnsmasq", "haproxy", "genisoimage", "curl")
        require(*programs, IMAGES / ".stamp", root=True)
        self.directory, self.install_directory = directory, directory / "install"
        self.files, self.machines = {}, {}
        self._real_firmware, self._router_dhcp = real_firmware, router_dhcp

    def __enter__(self):
        try:
            self._build()
        except BaseException:
            self.close()
            raise
        return self

    def run(self, *command):
        """The output of a command on the helper."""
        environment = {"PATH": SEARCH_PATH, "HOME": self.directory, "SSL_CERT_FILE": CA_FILE}
        done = self.helper.run(*command, env=environment, check=False, text=False, timeout=120)
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout

    def download(self, url):
        return self.run("curl", "--fail", "--silent", "--show-error", "--location", url)

    def installer(self, *words):
        program = self.directory / "openshift-install"
        return self.run(sys.executable, program, *words, "--dir", self.install_directory)

    def write_install_config(self, masters, workers, platform=None):
        config = {
            "apiVersion": "v1",
            "metadata": {"name": "okd"},
            "baseDomain": "lab.example",
            "controlPlane": {"name": "master", "replicas": masters},
            "compute": [{"name": "worker", "replicas": workers}],
            "networking": {"machineNetwork": [{"cidr": f"{SUBNET}.0/24"}]},
            "platform": platform or {"none": {}},
            "pullSecret": PULL_SECRET,
            "sshKey": self.key.public,
        }
        self.write_input("install-config.yaml", config)

    def write_input(self, name, document):
        self.install_directory.mkdir(exist_ok=True)
        (self.install_directory / name).write_text(yaml.safe_dump(document))

    def boot_images(self):
        stream = json.loads(self.installer("coreos", "print-stream-json"))
        return stream["architectures"]["x86_64"]["artifacts"]["metal"]["formats"]

    def offer(self, name, arguments):
        """Have a machine boot the `kernel` and `initramfs` in `files`."""
        self.files[f"{mac(name).replace(':', '-')}.ipxe"] = (
            f"#!ipxe\nset net0/ip {address(name)}\ninitrd --name main initramfs\n"
            f"kernel kernel initrd=main coreos.live.rootfs_url={FILES}/rootfs {arguments}\nboot\n"
        ).encode()

    def power_on(self, name, **changes):
        (directory := self.directory / name).mkdir(exist_ok=True)
        hardware = Hardware(
            vm_id=MACHINES[name],
            name=name,
            host="pve",
            mac=mac(name),
            mtu=1500,
            switch=self.network.lab_switch,
            bridge=BRIDGE,
            firmware="seabios",
            secure_boot=False,
            has_rng=True,
            cpu_type="host",
            cores=8,
            memory_mib=16384,
            disks={"scsi0": 120},
            boot_order=("scsi0", "ide2", "net0"),
            cdroms={},
            directory=directory,
        )
        self.machines[name] = self.okd.power_on(replace(hardware, **changes))

    def wait(self, condition, what, timeout=120):
        try:
            return wait_until(condition, what, timeout, interval=0.2)
        except TimeoutError as error:
            raise AssertionError(f"{error}\n{self.okd.describe()}") from None

    def _own(self, part):
        self.callback(part.close)
        return part

    def _build(self):
        stack = StackFile({"network": {"cidr": f"{SUBNET}.0/24"}})
        self.network = self._own(Network(stack, self.directory, router_dhcp=self._router_dhcp))
        internet = self._own(Internet(self.network, "203.0.113.10"))
        internet.publish("https://quay.io/v2/", status=401)
        self.key = KeyPair(self.directory / "key")
        self.helper = self.network.host("helper", HELPER, resolver=HELPER)
        self._serve_names_and_leases()
        self._balance()
        with self.helper.entered():
            listening = socket.create_server(("", 8080))
        self._own(wire.Listener(listening, wire.http_service(self._serve_file)))
        self.okd = self._own(
            Okd(internet, self.directory / "okd", VERSION, real_firmware=self._real_firmware)
        )
        release = f"https://github.com/okd-project/okd/releases/download/{VERSION}"
        packed = self.download(f"{release}/openshift-install-linux-{VERSION}.tar.gz")
        with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
            archive.extract("openshift-install", self.directory, filter="data")

    def _serve_file(self, request):
        content = self.files.get(request.path[1:])
        return wire.Reply(404) if content is None else wire.Reply(200, content)

    def _serve_names_and_leases(self):
        tftp = self.directory / "ipxe"
        subprocess.run(["dpkg-deb", "-x", next(IPXE.glob("ipxe_*.deb")), tftp], check=True)
        script = f"#!ipxe\nchain {FILES}/${{net0/mac:hexhyp}}.ipxe || goto none\n:none\nexit 1\n"
        self.files["boot.ipxe"] = script.encode()
        options = [
            f"dhcp-range={SUBNET}.0,static",
            f"dhcp-option=option:router,{GATEWAY}",
            "dhcp-option=encap:175,1,1b",
            "dhcp-userclass=set:ipxe,iPXE",
            "dhcp-boot=tag:!ipxe,snponly.efi",
            f"dhcp-boot=tag:ipxe,{FILES}/boot.ipxe",
            f"enable-tftp\ntftp-root={tftp}/usr/lib/ipxe",
            f"address=/api.{ZONE}/api-int.{ZONE}/apps.{ZONE}/{HELPER}",
            *(f"dhcp-host={mac(name)},{address(name)},{name}" for name in MACHINES),
        ]
        self._own(DnsServer(self.helper, self.directory / "dns", upstream=GATEWAY, options=options))

    def _balance(self):
        lines = ["defaults", *(f"timeout {kind} 60s" for kind in ("client", "server"))]
        lines += ["timeout connect 1s", "option redispatch 1"]
        for port, path, check in (
            (6443, "/readyz", "check-ssl verify none"),
            (22623, "/healthz", "check-ssl verify none"),
            (443, "/healthz/ready", "port 1936"),
        ):
            lines += [f"listen port{port}", f"bind :{port}", f"option httpchk GET {path}"]
            lines += [
                f"server {name} {address(name)}:{port} check inter 1s rise 1 fall 1 {check}"
                for name in MACHINES
            ]
        config = self.directory / "haproxy.cfg"
        config.write_text("\n".join(lines) + "\n")
        process = subprocess.Popen(self.helper.command(find("haproxy"), "-q", "-f", config))
        self.callback(process.wait)
        self.callback(process.kill)
