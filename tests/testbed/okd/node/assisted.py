"""What assisted-service refuses before it installs (openshift/assisted-service, 4.14 to 5.0).

Registration: internal/bminventory/inventory.go, internal/cluster/validations, internal/manifests,
pkg/validations and models. Cluster validations: internal/cluster/validator.go and
internal/network/cidr_validations.go. Host validations: internal/host/validator.go. The service's
environment is from openshift/installer, pkg/asset/agent/image/ignition.go.
"""

import base64
import json
import re
from urllib.parse import urlsplit

from cryptography import x509

from ..installer import fields
from ..installer.install_config import replicas

# Cores and MiB, of which 100 may be missing.
NEEDS = {"master": (4, 16384), "worker": (2, 8192), "single": (8, 16384)}
DISK_BYTES = 100 * 10**9
# The lab's internet has an authority of its own. This one stands for the real quay.io's.
QUAY_ROOT = "CN=Amazon Root CA 1"
KEY_TYPES = (
    "ssh-rsa",
    "ssh-dss",
    "ssh-ed25519",
    *(f"ecdsa-sha2-nistp{n}" for n in (256, 384, 521)),
)
FORBIDDEN_NAMES = {f"localhost{n}{end}" for n in ("", 4, 6) for end in ("", f".localdomain{n}")}


def refusals(config, release, manifest_names=()):
    """Why the cluster is never registered, or never ready. `config` has its defaults."""
    version = minor_version(release)
    return [
        *_logins(config, release, version),
        *_proxy(config.get("proxy", {}), version),
        *_domain(config["baseDomain"], version),
        *_networks(config),
        *_rest(config, version, manifest_names),
    ]


def host_refusals(config, release, name, role, cores, memory_mib, disk_gib):
    least_cores, memory = NEEDS["single" if replicas(config)[0] == 1 else role]
    if minor_version(release) >= (4, 22):
        least_cores = min(least_cores, NEEDS["master"][0])
    if cores < least_cores:
        yield f"Require at least {least_cores} CPU cores for {role} role, found only {cores}"
    if memory_mib < memory - 100:
        yield f"Require at least {memory} MiB RAM for role {role}, found {memory_mib}"
    if disk_gib << 30 < DISK_BYTES:
        yield "No eligible disks were found: the minimum is 100 GB"
    if name in FORBIDDEN_NAMES or len(name) > 63 or not fields.is_domain(name):
        yield f"Hostname {name} is forbidden"


def finds_by_hint(device):
    """internal/host/hostutil compares it with a disk's path, and with its link for ID_PATH."""
    folder, _, name = device.rpartition("/")
    is_further_link = re.search(r"^virtio-|-usbv|-ata-\d+$", name)
    return folder == "/dev" or (folder == "/dev/disk/by-path" and not is_further_link)


def minor_version(release):
    return tuple(map(int, release["version"].split(".")[:2]))


def sole_bundle(config):
    """With mirrors and a bundle, the service's container trusts that bundle and nothing else."""
    return config.get("imageDigestSources") and config.get("additionalTrustBundle")


def trusts_the_source(config):
    if not (bundle := sole_bundle(config)):
        return True
    blocks = re.findall("-----BEGIN.*?-----END CERTIFICATE-----", bundle, re.S)
    subjects = (x509.load_pem_x509_certificate(block.encode()).subject for block in blocks)
    return any(QUAY_ROOT in subject.rfc4514_string().split(",") for subject in subjects)


def _logins(config, release, version):
    logins = json.loads(config["pullSecret"])["auths"]
    for name, login in logins.items():
        if b":" not in base64.b64decode(login.get("auth", "")):
            yield f"invalid pull secret: 'auth' for {name} is not in 'user:password' format"
    entries, source = config.get("imageDigestSources", []), release["image"].split(":")[0]
    public = {entry["source"].split("/")[0] for entry in entries} or {"quay.io"}
    known = public | {"docker.io" if "//index.docker.io/v1/" in name else name for name in logins}
    first_mirrors = [entry["mirrors"][0] for entry in entries if entry["source"] == source]
    for repository in (source, *first_mirrors[:1]):
        parts = repository.split("/")
        depths = range(1, len(parts) + 1) if version >= (4, 20) else [1]
        if known.isdisjoint("/".join(parts[:depth]) for depth in depths):
            yield f'pull secret must contain auth for "{repository}"'


def _proxy(proxy, version):
    for key in ("httpProxy", "httpsProxy"):
        if url := proxy.get(key):
            if not _passes_for_a_host(urlsplit(url).hostname):
                yield f"Proxy URL format is not valid: '{url}'"
            elif url.startswith("https:") and (key == "httpProxy" or version < (4, 23)):
                yield f"The URL scheme must be http; https is currently not supported: '{url}'"
    entries = proxy.get("noProxy", "").split(",")
    if version >= (4, 19) and len(set(entries)) < len(entries):
        yield "duplicate no_proxy entry defined"


def _passes_for_a_host(host):
    """govalidator's IsURL: an optional head, a name, and an optional ending of letters."""
    if address := fields.address(host):
        return not address.is_multicast
    heads = r"|www\.|\w[\w-]*\w([-.]\w+)*|\w+([-.]\w+)*\w\.\w+"
    return any(
        re.fullmatch(heads, host[:cut]) and re.fullmatch(r"\w+(--?\w+)*(\.[a-z]+)?", host[cut:])
        for cut in range(len(host))
    )


def _domain(name, version):
    *others, last = name.split(".")
    pieces = re.split("-+", last)
    is_valid = len(last) > 1
    if version >= (4, 16):
        is_valid &= not re.search(r"\d+\.\d+\.\d+\.\d+", name)
    else:
        is_valid &= len(pieces) <= 2
    if version < (4, 15) and not others:
        is_valid &= len(pieces) == 1 or len(pieces[0]) == 1
    if not is_valid:
        yield f"DNS format mismatch: {name} domain name is not valid"


def _networks(config):
    hosts = sum(replicas(config))
    for entry in config["networking"]["clusterNetwork"]:
        prefix, network = entry["hostPrefix"], fields.network(entry["cidr"])
        if prefix > 25:
            yield f"Host prefix, now {prefix}, must be less than or equal to 25"
        elif 1 << max(prefix - network.prefixlen, 0) < (1 if hosts == 1 else max(4, hosts)):
            yield f"Cluster network CIDR {network} does not contain enough addresses"
    metal = config["platform"].get("baremetal", {})
    machines = fields.network(config["networking"]["machineNetwork"][0]["cidr"])
    for vip in (*metal.get("apiVIPs", ()), *metal.get("ingressVIPs", ())):
        if fields.address(vip) == machines.broadcast_address:
            yield f"<{vip}> is the broadcast address of machine-network-cidr <{machines}>"


def _rest(config, version, manifest_names):
    if replicas(config)[0] > 3 and version < (4, 18):
        yield "there should be exactly 3 dedicated control plane nodes"
    for line in config.get("sshKey", "").strip().splitlines():
        if line.partition(" ")[0] not in KEY_TYPES:
            yield f"SSH key: {line} does not match any supported type"
    if len(config.get("additionalTrustBundle", "")) > 65535:
        yield "additional_trust_bundle in body should be at most 65535 chars long"
    for name in manifest_names:
        if " " in name:
            yield f"Cluster manifest {name} should not include a space in its name"
