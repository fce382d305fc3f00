"""What the rehearsals of storage, certificates, logins and add-ons have in common."""

import re
import socket
import ssl

from tests.testbed.okd import wire
from tests.testbed.okd.cluster.api import resource
from tests.testbed.waiting import wait_until


def follow_fixes(lab, output):
    """Runs each printed pveum line on a host."""
    for line in dict.fromkeys(re.findall(r"pveum .*", output)):
        lab.proxmox.shell(line)


def make_storage_token(lab):
    follow_fixes(lab, lab.say("doctor", check=False))
    [token] = lab.proxmox.other_tokens.values()
    lab.set_secret("storageToken", token.text)


def write(lab, files):
    for name, text in files.items():
        (file := lab.project.directory / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)


def claim(lab, name, node, **spec):
    """Returns its volume's handle."""
    spec |= {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "200Gi"}}}
    metadata = {"annotations": {"volume.kubernetes.io/selected-node": node}}
    api, kind = lab.okd.api, "PersistentVolumeClaim"
    api.create(resource(kind, name, "default", metadata=metadata, spec=spec))
    wait_until(lambda: api.get(kind, name, "default")["status"]["phase"] == "Bound", name, 60)
    volume = api.get(kind, name, "default")["spec"]["volumeName"]
    return api.get("PersistentVolume", volume)["spec"]["csi"]["volumeHandle"]


def route(lab, host):
    spec = {"host": host, "to": {"kind": "Service", "name": "shop"}}
    lab.okd.api.create(resource("Route", host, "default", spec=spec))


def fetch(client, address, url, trusting=None, headers=None):
    """From `address`, whatever the URL's host is. Without `trusting`, nothing is verified."""

    def connect(_, port):
        with client.entered():
            return socket.create_connection((str(address), port), 5)

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if trusting:
        tls.load_verify_locations(cadata=trusting)
    else:
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    return wire.request(connect, url, headers=headers, tls=tls)


def assert_trusted(lab, client, root):
    zone = lab.plan.zone
    for url in (f"https://api.{zone}:6443/readyz", lab.plan.console_url):
        assert fetch(client, lab.plan.api_addresses[0], url, root).status == 200


def local_oc(lab, *words, kubeconfig="kubeconfig"):
    return lab.project.run("oc", f"--kubeconfig={kubeconfig}", *words)
