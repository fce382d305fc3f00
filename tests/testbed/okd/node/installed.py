"""The installed system: Ignition at its first boot, then a bootstrap node or a kubelet."""

import json
from urllib.parse import urlsplit

from ..cluster import rendering
from ..cluster.assets import Assets
from ..cluster.endpoints import KUBELET_SETTINGS
from ..installer.assets import ASSETS
from . import addressing, daemons, ignition, sshd
from .kubelet import Kubelet
from .real.worker import RealWorker
from .record import Halt


def run(okd, guest, system):
    addressing.bring_up(guest, addressing.restored(system["static"]), system.get("hostname"))
    if "files" not in system:
        files, keys = ignition.run(guest, ignition.parse(system["ignition"]))
        guest.hostname = files.get("/etc/hostname", guest.hostname).strip()
        system.save(files=files, keys=keys, hostname=guest.hostname)
    guest.record.files, guest.record.hostname = system["files"], guest.hostname
    server = sshd.Server(guest, system["keys"], system)

    if f"{ASSETS}/release.json" in system["files"]:
        if not system.get("bootstrap_done"):
            bootstrap(okd, guest, Assets(system["files"]))
            system.save(bootstrap_done=True)
        guest.sleep()
    if KUBELET_SETTINGS not in system["files"]:
        raise Halt("the Ignition config makes neither a bootstrap node nor a cluster member")
    if guest.hostname == "localhost":
        raise Halt("node-valid-hostname: neither ip=, DHCP nor a PTR record names this node")
    settings = json.loads(system["files"][KUBELET_SETTINGS])
    cluster = okd.clusters[settings["clusterID"]]
    server.commands.cluster, server.commands.role = cluster, settings["role"]
    _resolve_vips_locally(guest, cluster.assets)
    if "kubelet" in system:
        daemons.start(guest, cluster.machine_config.files_on(guest.hostname.lower()))
    else:
        daemons.start(guest, files := system["files"])
        variables = dict(line.split("=", 1) for line in files[rendering.PROXY].splitlines())
        mirrors = rendering.mirrors_in(files[rendering.REGISTRIES])
        _reach_registry(guest, cluster.assets, mirrors, variables.get("HTTPS_PROXY"))
        cluster.machine_config.note_first_boot(guest.hostname.lower(), settings["config"])
    cluster.join(guest, settings["role"])
    if guest.hardware.name in okd.real_kubelets:
        RealWorker(guest, cluster, system).run()
    else:
        Kubelet(guest, cluster, settings["role"], system).run()


def bootstrap(okd, guest, assets, *, is_assisted=False):
    """Run the temporary control plane until the real one has taken over."""
    entries = assets.install_config.get("imageDigestSources", [])
    mirrors = [(each["source"], name) for each in entries for name in each.get("mirrors", [])]
    _reach_registry(
        guest, assets, mirrors, assets.install_config.get("proxy", {}).get("httpsProxy")
    )
    guest.record.say("starting the control plane")
    cluster = okd.start_cluster(assets)
    if cluster.is_bootstrapped:
        raise Halt("a second bootstrap node has booted into a cluster that needs none")
    cluster.is_assisted = is_assisted
    cluster.join(guest, "bootstrap")
    guest.wait_for(lambda: cluster.is_bootstrapped, "the control plane to take over")
    guest.record.say("bootstrap is complete")
    return cluster


def _reach_registry(guest, assets, mirrors, proxy):
    """There are no images to pull, but a mirror or the source must take a connection."""
    image = assets.release["image"]
    registries = [f"https://{mirror}" for source, mirror in mirrors if image.startswith(source)]
    registries.append(proxy or f"https://{image}")

    def connect():
        for url in map(urlsplit, registries):
            try:
                port = url.port or (443 if url.scheme == "https" else 80)
                return guest.connect(url.hostname, port).close()
            except OSError as error:
                failure = error
        raise failure

    guest.retry("pulling the release image", connect)


def _resolve_vips_locally(guest, assets):
    """Platform baremetal runs CoreDNS on every node."""
    if assets.api_vip:
        names = {"api": assets.api_vip, "api-int": assets.api_vip, "*.apps": assets.ingress_vip}
        guest.local_names = {f"{name}.{assets.zone}": vip for name, vip in names.items()}
