"""What a cluster is made from (pkg/asset/manifests, pkg/asset/ignition/bootstrap)."""

import hashlib
import json
import secrets
import uuid

import yaml

from . import ignition, pki
from .install_config import cluster_domain, replicas

ASSETS = "/opt/openshift"
CONFIG_API = "config.openshift.io/v1"
PASSWORD_LETTERS = "abcdefghijkmnopqrstuvwxyzABCDEFGHIJKLMNPQRSTUVWXYZ23456789"


def new_state(config):
    """The identity of a new cluster, as kept in the asset directory's state file."""
    groups = ("".join(secrets.choice(PASSWORD_LETTERS) for _ in range(5)) for _ in range(4))
    return {
        "installConfig": config,
        "clusterID": str(uuid.uuid4()),
        "infraID": f"{config['metadata']['name'][:21]}-{secrets.token_hex(3)[:5]}",
        "password": "-".join(groups),
        "tls": pki.generate(),
    }


def resource(api_version, kind, name, namespace=None, **body):
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **body}


def ssh_keys(config):
    """One entry, however many lines it has, as machineconfig.ForAuthorizedKeys makes it."""
    return [config["sshKey"]] if config.get("sshKey") else []


def manifests(state, masters_schedulable):
    """Manifest text by path under the asset directory."""
    config = state["installConfig"]
    public_config = yaml.safe_dump(config | {"pullSecret": ""})
    # The real hash is bcrypt, which the standard library lacks.
    password_hash = hashlib.sha256(state["password"].encode()).hexdigest()
    scheduler = {"mastersSchedulable": masters_schedulable, "policy": {"name": ""}}
    is_pinned = "none" in config["platform"] and replicas(config)[0] == 1
    documents = {
        "manifests/cluster-ingress-02-config.yml": resource(
            CONFIG_API,
            "Ingress",
            "cluster",
            spec={"domain": f"apps.{cluster_domain(config)}"},
            status={"defaultPlacement": "ControlPlane" if is_pinned else "Workers"},
        ),
        "manifests/cluster-config.yaml": resource(
            "v1",
            "ConfigMap",
            "cluster-config-v1",
            "kube-system",
            data={"install-config": public_config},
        ),
        "manifests/cluster-scheduler-02-config.yml": resource(
            CONFIG_API, "Scheduler", "cluster", spec=scheduler, status={}
        ),
        "manifests/cluster-proxy-01-config.yaml": resource(
            CONFIG_API, "Proxy", "cluster", spec=_proxy(config)
        ),
        "manifests/cvo-overrides.yaml": resource(
            CONFIG_API, "ClusterVersion", "version", spec={"clusterID": state["clusterID"]}
        ),
        "manifests/openshift-config-secret-pull-secret.yaml": resource(
            "v1",
            "Secret",
            "pull-secret",
            "openshift-config",
            type="kubernetes.io/dockerconfigjson",
            data={".dockerconfigjson": pki.encoded(config["pullSecret"])},
        ),
        "openshift/99_kubeadmin-password-secret.yaml": resource(
            "v1",
            "Secret",
            "kubeadmin",
            "kube-system",
            data={"kubeadmin": pki.encoded(password_hash)},
        ),
    }
    if bundle := config.get("additionalTrustBundle"):
        documents["manifests/user-ca-bundle-config.yaml"] = resource(
            "v1", "ConfigMap", "user-ca-bundle", "openshift-config", data={"ca-bundle.crt": bundle}
        )
    if sources := config.get("imageDigestSources"):
        documents["manifests/image-digest-mirror-set.yaml"] = resource(
            CONFIG_API,
            "ImageDigestMirrorSet",
            "image-digest-mirror",
            spec={"imageDigestMirrors": sources},
        )
    for role in ("master", "worker"):
        name, spec = f"99-{role}-ssh", {"config": ignition.config({}, ssh_keys(config))}
        document = resource(
            "machineconfiguration.openshift.io/v1", "MachineConfig", name, spec=spec
        )
        document["metadata"]["labels"] = {"machineconfiguration.openshift.io/role": role}
        documents[f"openshift/99_openshift-machineconfig_{name}.yaml"] = document
    return {path: yaml.safe_dump(document) for path, document in documents.items()}


def _proxy(config):
    is_for_pods = "proxy" in config or config.get("additionalTrustBundlePolicy") == "Always"
    name = "user-ca-bundle" if is_for_pods and config.get("additionalTrustBundle") else ""
    return config.get("proxy", {}) | {"trustedCA": {"name": name}}


def bootstrap_files(state, manifests, release):
    """The files, by path on the node, that a bootstrap or rendezvous node starts a cluster from."""
    files = manifests | {f"tls/{name}": text for name, text in state["tls"].items()}
    files["release.json"] = json.dumps(release)
    return {f"{ASSETS}/{path}": text for path, text in files.items()}


def config_server_host(config):
    vips = config["platform"].get("baremetal", {}).get("apiVIPs")
    return vips[0] if vips else f"api-int.{cluster_domain(config)}"


def credentials(state):
    config = state["installConfig"]
    server = f"https://api.{cluster_domain(config)}:6443"
    kubeconfig = pki.admin_kubeconfig(config["metadata"]["name"], server, state["tls"])
    return {
        "auth/kubeconfig": yaml.safe_dump(kubeconfig),
        "auth/kubeadmin-password": state["password"],
    }


def has_no_workers(config):
    return replicas(config)[1] == 0
