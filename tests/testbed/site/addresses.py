"""Every public address that the product or the lab uses, with a source that shows it to exist.

The lab's internet serves no other, and tests/test_addresses.py finds any other in the product.
Open the source before you add a row. Most name a repository on GitHub, and a file in it.
"""

import ipaddress
import re
from urllib.parse import urlsplit

# In an address, {a,b} is a choice, and these stand for what the user or another answer supplies.
FIELDS = {
    "<okd>": r"[0-9.]+-(okd-scos\.(ec\.|rc\.)?[0-9]+|0\.okd-[0-9-]+)",
    "<ocp>": r"[0-9.]+(-rc\.[0-9]+)?",
    "<ec>": r"[0-9.]+-ec\.[0-9]+",
    "<digest>": "sha256:[0-9a-f]{64}",
    "<signature>": "sha256=[0-9a-f]{64}/signature-[1-9]",
    "<path>": r"\S+",
}
_RELEASE_FILES = (
    "{openshift-client-linux-VERSION.tar.gz,openshift-install-linux-VERSION.tar.gz,"
    "release.txt,sha256sum.txt}"
)
_OCP_FILES = "openshift/oc, pkg/cli/admin/release/extract_tools.go, names the files"
_CLIENTS = "https://mirror.openshift.com/pub/openshift-v{4,5}/x86_64/clients"
_PROXMOX_CHART = "sergelogvinov/charts/proxmox-csi-plugin"
_REGISTRY_API = "opencontainers/distribution-spec, as the real oc and helm speak it"


def _release_files(folder, version):
    return f"{folder}/{version}/{_RELEASE_FILES.replace('VERSION', version)}"


SOURCES = {
    # Releases.
    _release_files("https://github.com/okd-project/okd/releases/download", "<okd>"): (
        "okd-project/okd-release-pipeline, base/tekton.dev/tasks/prepare-release-binaries.yaml; "
        f"{_OCP_FILES}"
    ),
    "https://release-assets.githubusercontent.com/<path>": "where GitHub redirects a download to",
    _release_files(f"{_CLIENTS}/ocp", "<ocp>"): f"sjbylo/aba, cli/Makefile; {_OCP_FILES}",
    _release_files(f"{_CLIENTS}/ocp-dev-preview", "<ec>"): (
        f"sjbylo/aba, cli/Makefile; {_OCP_FILES}"
    ),
    "https://rhcos.mirror.openshift.com/art/storage/prod/streams/<path>": (
        "openshift/installer, data/data/coreos/scos.json; the product asks the installer for these"
    ),
    "quay.io/okd/{scos-release,scos-content}": "okd-project/okd-release-pipeline, README.md",
    "quay.io/openshift-release-dev/{ocp-release,ocp-v4.0-art-dev,ocp-v5.0-art-dev}": (
        "the image mirror sets of many public projects"
    ),
    "https://quay.io/v2/{,auth}": _REGISTRY_API,
    "https://quay.io/v2/okd/scos-release/{manifests,blobs}/<digest>": _REGISTRY_API,
    "https://quay.io/v2/openshift-release-dev/ocp-release/{manifests,blobs}/<digest>": (
        _REGISTRY_API
    ),
    "https://api.github.com/{repos/okd-project/okd,repositories/1}/releases": (
        "sjbylo/aba, test/func/fixtures/okd-real, has its answers; github/docs, "
        "using-pagination-in-the-rest-api.md, shows that the next page is named by a number"
    ),
    "https://api.github.com/repos/{okd-project,openshift}/cincinnati-graph-data/tarball": (
        "both repositories were read; GitHub's reference, Download a repository archive (tar)"
    ),
    "https://codeload.github.com/<path>": "where GitHub redirects an archive to",
    # Signatures.
    "https://{storage.googleapis.com/openshift-ci-release/releases,"
    "mirror.openshift.com/pub/openshift-v4}/signatures/openshift/release/<signature>": (
        "openshift/cluster-update-keys, stores/; openshift/library-go, pkg/verify/store/sigstore"
    ),
    "https://raw.githubusercontent.com/openshift/cluster-update-keys/master/keys/"
    "verifier-public-key-openshift-ci-4": "openshift/oc-mirror, docs, Mirror OKD",
    # Update services.
    "https://updates.okd.io/api/updates/graph": (
        "okd-project/okd-web, blog/2026/09-18-okd-cincinnati.md; "
        "sjbylo/aba, test/func/fixtures/okd-real, has its answers"
    ),
    "https://api.openshift.com/api/upgrades_info/v1/graph": (
        "openshift/cluster-version-operator, pkg/cvo/availableupdates.go"
    ),
    "https://amd64.origin.releases.ci.openshift.org/graph": (
        "openshift/release-controller, cmd/release-controller-api/http_upgrade_graph.go"
    ),
    # The helper's images.
    "https://cloud.debian.org/images/cloud/trixie/latest/"
    "{debian-13-genericcloud-amd64.qcow2,SHA512SUMS}": "in many public build files",
    "https://repo.almalinux.org/almalinux/9/cloud/x86_64/images/"
    "AlmaLinux-9-GenericCloud-latest.x86_64.qcow2": (
        "lima-vm/lima, templates/_images/almalinux-9.yaml"
    ),
    "https://dl.rockylinux.org/pub/rocky/9/images/x86_64/"
    "Rocky-9-GenericCloud-Base.latest.x86_64.qcow2": "in many public build files",
    "https://repo.almalinux.org/almalinux/9/cloud/x86_64/images/CHECKSUM": (
        "in many public build files"
    ),
    "https://dl.rockylinux.org/pub/rocky/9/images/x86_64/"
    "Rocky-9-GenericCloud-Base.latest.x86_64.qcow2.CHECKSUM": "in many public build files",
    "https://download.fedoraproject.org/pub/fedora/linux/releases/44/Cloud/x86_64/images/"
    "Fedora-Cloud-Base-Generic-44-1.7.x86_64.qcow2": (
        "lima-vm/lima, templates/_images/fedora-44.yaml, which has its checksum too"
    ),
    "http://deb.debian.org/debian-security": "Debian's own sources.list.d/debian.sources",
    # The helper's tools.
    "https://github.com/nmstate/nmstate/releases/download/v2.2.55/nmstatectl-linux-x64.zip": (
        "aquaproj/aqua-registry, pkgs/nmstate/nmstate; two public build files agree on its checksum"
    ),
    "https://get.helm.sh/helm-v3.19.0-linux-amd64.tar.gz{,.sha256sum}": (
        "aquaproj/aqua-registry, pkgs/helm/helm, at 4dec0c9d3c"
    ),
    "https://github.com/go-acme/lego/releases/download/v4.35.2/"
    "{lego_v4.35.2_linux_amd64.tar.gz,lego_4.35.2_checksums.txt}": (
        "aquaproj/aqua-registry, pkgs/go-acme/lego, at f9012d4bb9"
    ),
    # Charts and catalogs.
    "https://kubernetes-csi.github.io/csi-driver-nfs/{index.yaml,csi-driver-nfs-4.13.4.tgz}": (
        "kubernetes-csi/csi-driver-nfs, index.yaml on the branch gh-pages"
    ),
    f"oci://ghcr.io/{_PROXMOX_CHART}:0.5.9": (
        "sergelogvinov/proxmox-csi-plugin, docs/install.md, and its Chart.yaml at a7c58ec"
    ),
    f"https://ghcr.io/v2/{_PROXMOX_CHART}/"
    "{manifests/0.5.9,manifests/<digest>,blobs/<digest>}": _REGISTRY_API,
    "quay.io/okderators/catalog-index": (
        "okd-project/okderators-catalog-index, .github/workflows/deploy-catalog.yml"
    ),
    "https://quay.io/v2/okderators/catalog-index/"
    "{manifests/4.18,manifests/4.19,manifests/4.20,manifests/4.21,manifests/5.0,"
    "manifests/latest,manifests/<digest>,blobs/<digest>}": (
        "its table of releases, and the CatalogSources of public clusters; none has a tag 4.22"
    ),
    "registry.redhat.io/redhat/{redhat,certified,community}-operator-index": (
        "operator-framework/operator-marketplace, defaults/"
    ),
    "registry.access.redhat.com/redhat/community-operator-index": (
        "the CatalogSources of public OKD clusters"
    ),
    "ghcr.io/sergelogvinov/proxmox-csi-{controller,node}:v0.19.1": "helm template of its chart",
    "registry.k8s.io/sig-storage/{csi-attacher:v4.10.0,csi-node-driver-registrar:v2.15.0,"
    "csi-provisioner:v5.3.0,csi-resizer:v1.14.0,livenessprobe:v2.16.0}": (
        "helm template of proxmox-csi-plugin 0.5.9"
    ),
    "registry.k8s.io/sig-storage/{csi-node-driver-registrar:v2.17.0,csi-provisioner:v6.3.0,"
    "csi-resizer:v2.2.0,livenessprobe:v2.19.0,nfsplugin:v4.13.4}": (
        "helm template of csi-driver-nfs 4.13.4"
    ),
    # Other services.
    "https://acme-v02.api.letsencrypt.org/directory": "go-acme/lego, lego/client_config.go",
    "https://api.pulumi.com": "the real pulumi holds it",
    "https://www.pulumi.com/docs/install/": "linked from many public projects",
    "2.pool.ntp.org": "canonical/cloud-init, cloudinit/config/cc_ntp.py",
}
# Names that are nobody's on the internet: RFC 2606's, and the cluster's own.
_PRIVATE_ENDINGS = ".example", ".test", ".invalid", ".local", ".svc"


def _spelt_out(address):
    if not (choice := re.search("{(.*?)}", address)):
        return [address]
    each = (address.replace(choice[0], word, 1) for word in choice[1].split(","))
    return [whole for one in each for whole in _spelt_out(one)]


def _pattern(address):
    return re.sub("<[a-z]+>", lambda field: FIELDS[field[0]], re.escape(address))


ALL = [whole for address in SOURCES for whole in _spelt_out(address)]
_KNOWN = re.compile("|".join(map(_pattern, ALL)))


def has_source(address):
    return bool(_KNOWN.fullmatch(address))


def is_public(url):
    host = urlsplit(url).hostname
    try:
        return ipaddress.ip_address(host).is_global
    except ValueError:
        return "." in host and not host.endswith(_PRIVATE_ENDINGS)
