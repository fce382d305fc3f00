"""The agent-based installer on a host (openshift/assisted-service, assisted-installer)."""

import contextlib
import json
import ssl
import threading

from .. import wire
from ..cluster.assets import Assets
from ..installer import ignition as configs
from ..installer.agent import SETTINGS
from ..installer.assets import config_server_host
from ..installer.install_config import in_machine_network
from . import addressing, assisted, disks, ignition, installed, sshd
from .record import Halt, Reboot

PORT = 8090


def run(okd, guest, files, keys, static_by_arguments, build):
    if SETTINGS not in files:
        raise Halt("the live system's Ignition config is not the agent's")
    settings, assets, mac = json.loads(files[SETTINGS]), Assets(files), guest.hardware.mac.lower()
    hosts = settings.get("hosts", [])
    host = next((h for h in hosts if mac in [i["macAddress"].lower() for i in h["interfaces"]]), {})
    static = addressing.from_nmstate(host, mac)
    addressing.bring_up(guest, static or static_by_arguments, host.get("hostname"))
    sshd.Server(guest, keys)
    is_rendezvous = guest.addressing.address == settings["rendezvousIP"]
    if is_rendezvous:
        _register_cluster(guest, assets)
        guest.listen(PORT, wire.http_service(Service(assets, settings["token"]).respond))
    device = host.get("rootDeviceHints", {}).get("deviceName", "/dev/sda")
    role = _register(
        guest, assets, settings, "master" if is_rendezvous else host.get("role"), device
    )

    server = config_server_host(assets.install_config)
    pointer = configs.pointer(server, role, assets.tls["root-ca.crt"])
    # Only NMState is copied to the disk. Without it the installed system asks DHCP, whatever
    # `ip=` the live one had.
    contents = {"static": addressing.stored(static), "hostname": guest.hostname}
    if is_rendezvous:
        cluster = installed.bootstrap(okd, guest, assets, is_assisted=True)
        if assets.masters == 1:
            files, keys = ignition.run(guest, cluster.endpoints.machine_config(role))
            contents |= {"files": files, "keys": keys}
    disks.install(guest, device, build, ignition=json.dumps(pointer), **contents)
    raise Reboot


def _register_cluster(guest, assets):
    """The real unit tries again for ever, with the same result."""
    config, release = assets.install_config, assets.release
    if refusals := assisted.refusals(config, release, assets.openshift_files):
        raise Halt(f"agent-register-cluster: {'; '.join(refusals)}")
    if not assisted.trusts_the_source(config) and not _is_mirrored(guest, config, release):
        raise Halt("agent-register-cluster: quay.io: x509: certificate signed by unknown authority")


def _is_mirrored(guest, config, release):
    repository, tag = release["image"].rsplit(":", 1)
    tls = ssl.create_default_context(cadata=assisted.sole_bundle(config))
    for entry in config["imageDigestSources"]:
        for mirror in entry["mirrors"] if repository.startswith(entry["source"]) else ():
            host, _, path = repository.replace(entry["source"], mirror, 1).partition("/")
            with contextlib.suppress(*wire.FAILURES):
                url = f"https://{host}/v2/{path}/manifests/{tag}"
                if wire.request(guest.connect, url, tls=tls).status == 200:
                    return True
    return False


def _register(guest, assets, settings, role, device):
    """Report to the rendezvous host until it starts the install. Returns this host's role."""
    url = f"http://{settings['rendezvousIP']}:{PORT}/api/assisted-install/v2/hosts"
    headers = {"Authorization": settings["token"]}

    def report():
        failures = list(_validate(guest, assets, role or "worker", device))
        host = {"mac": guest.hardware.mac, "hostname": guest.hostname, "role": role}
        body = json.dumps(host | {"failures": failures}).encode()
        reply = wire.request(guest.connect, url, "POST", body, headers)
        if reply.status == 200:
            return reply.body.decode()
        for failure in failures:
            guest.record.fail(f"host validation: {failure}")
        raise OSError(reply.body.decode())

    return guest.retry("assisted service", report)


def _validate(guest, assets, role, device):
    hardware, zone = guest.hardware, assets.zone
    sizes = hardware.cores, hardware.memory_mib, hardware.disks[disks.slot_of(hardware, device)]
    config, release = assets.install_config, assets.release
    yield from assisted.host_refusals(config, release, guest.hostname, role, *sizes)
    if not assisted.finds_by_hint(device):
        yield "Failed to update host installation disk to /dev/not-found-by-hints"
    if not guest.addressing.gateway:
        yield "Host has not been configured with a default route"
    if not in_machine_network(assets.install_config, guest.addressing.address):
        yield "Host does not belong to machine network CIDRs"
    if _resolves(guest, f"validateNoWildcardDNS.{zone}"):
        yield f"DNS wildcard configuration was detected for domain *.{zone}"
    if not assets.api_vip:
        for label in ("api", "api-int", "console-openshift-console.apps"):
            if not _resolves(guest, f"{label}.{zone}"):
                yield f"Couldn't resolve domain name {label}.{zone} on the host"


def _resolves(guest, name):
    try:
        return guest.resolve(name)
    except OSError:
        return []


class Service:
    """Starts the install once every expected host is there and valid."""

    def __init__(self, assets, token):
        self._assets, self._token = assets, token
        self._hosts, self._roles = {}, {}
        self._lock = threading.Lock()

    def respond(self, request):
        if request.headers["Authorization"] != self._token:
            return wire.Reply(401, b"this host's image belongs to another cluster")
        with self._lock:
            if request.command == "GET":
                cluster = {"status_info": self._status(), "hosts": list(self._hosts.values())}
                return wire.Reply(200, json.dumps([cluster]).encode())
            host = json.loads(request.body)
            if not self._roles:
                self._hosts[host["mac"]] = host
                self._start_if_ready()
            if role := self._roles.get(host["mac"]):
                return wire.Reply(200, role.encode())
            return wire.Reply(409, self._status().encode())

    def _status(self):
        if self._roles:
            return "Installation in progress"
        hosts, expected = self._hosts.values(), self._assets.masters + self._assets.workers
        if len(hosts) != expected:
            return f"Cluster is not ready for install: {len(hosts)} of {expected} hosts"
        if len({host["hostname"] for host in hosts}) < expected:
            return "Cluster is not ready for install: host names are not unique"
        if any(host["failures"] for host in hosts):
            return "Cluster has hosts that are not ready to install"
        return ""

    def _start_if_ready(self):
        if not self._status():
            order = ["master", None, "worker"]
            macs = sorted(self._hosts, key=lambda mac: order.index(self._hosts[mac]["role"]))
            roles = ["master"] * self._assets.masters + ["worker"] * self._assets.workers
            self._roles = dict(zip(macs, roles, strict=True))
