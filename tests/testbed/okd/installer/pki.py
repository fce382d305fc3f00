"""A new cluster's authorities and its administrator (pkg/asset/tls, pkg/asset/kubeconfig).

Keys are P-256 where the real ones are RSA, which takes seconds on an emulated CPU.
"""

import base64
import subprocess
import tempfile
from pathlib import Path

TEN_YEARS = 3650
AUTHORITY_DAYS = {
    "root-ca": TEN_YEARS,
    "kube-apiserver-lb-signer": TEN_YEARS,
    "admin-kubeconfig-signer": TEN_YEARS,
    "kubelet-signer": 1,
}


def generate(authorities=AUTHORITY_DAYS):
    """PEM text by file name: NAME.crt and NAME.key for each authority and for `admin`."""
    with tempfile.TemporaryDirectory() as folder:

        def issue(name, subject, days, *extensions, signer=None):
            command = "openssl req -x509 -config /dev/null -noenc -newkey ec"
            command += f" -pkeyopt ec_paramgen_curve:P-256 -days {days} -subj {subject}"
            command += f" -keyout {name}.key -out {name}.crt"
            command += f" -CA {signer}.crt -CAkey {signer}.key" if signer else ""
            for extension in (*extensions, "subjectKeyIdentifier=hash"):
                command += f" -addext {extension}"
            subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)

        authority = "basicConstraints=critical,CA:TRUE", "keyUsage=critical,keyCertSign"
        for name, days in authorities.items():
            issue(name, f"/OU=openshift/CN={name}", days, *authority)
        if "admin-kubeconfig-signer" in authorities:
            admin, usage = "/O=system:masters/CN=system:admin", "extendedKeyUsage=clientAuth"
            issue("admin", admin, TEN_YEARS, usage, signer="admin-kubeconfig-signer")
        return {path.name: path.read_text() for path in Path(folder).iterdir()}


def encoded(text):
    return base64.b64encode(text.encode()).decode()


def decoded(text):
    return base64.b64decode(text).decode()


def kubeconfig(name, server, authority, user):
    cluster = {"server": server, "certificate-authority-data": encoded(authority)}
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": "admin", "user": user}],
        "contexts": [{"name": "admin", "context": {"cluster": name, "user": "admin"}}],
        "current-context": "admin",
    }


def admin_kubeconfig(name, server, tls):
    user = {
        "client-certificate-data": encoded(tls["admin.crt"]),
        "client-key-data": encoded(tls["admin.key"]),
    }
    return kubeconfig(name, server, tls["kube-apiserver-lb-signer.crt"], user)
