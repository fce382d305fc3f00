"""The `wait-for` commands (cmd/openshift-install/command/waitfor.go, pkg/agent/waitfor.go).

The time-outs are the real ones; polling is tighter, and operators need not stay calm for 30 s.
"""

import json
import ssl
import tempfile
import time
from base64 import b64decode, b64encode

import yaml

from . import web
from .log import BOOTSTRAP_FAILED, INSTALL_FAILED, OPERATORS_UNSTABLE, Fatal

POLL_SECONDS = 1
CONFIG = "/apis/config.openshift.io/v1"
CONSOLE = "/apis/route.openshift.io/v1/namespaces/openshift-console/routes/console"
ROUTER_CA = "/api/v1/namespaces/openshift-config-managed/configmaps/default-ingress-cert"


def _conditions(item):
    return {entry["type"]: entry for entry in item.get("status", {}).get("conditions", [])}


def _is(item, kind, status):
    return _conditions(item).get(kind, {}).get("status") == status


class Watcher:
    def __init__(self, store):
        self.store, self.log = store, store.log
        self.kubeconfig = store.load("auth/kubeconfig")
        if not self.kubeconfig:
            path = store.directory / "auth/kubeconfig"
            raise Fatal(f"loading kubeconfig: stat {path}: no such file or directory")
        self.cluster = self.kubeconfig["clusters"][0]["cluster"]
        self.authority = b64decode(self.cluster["certificate-authority-data"]).decode()
        self.context = ssl.create_default_context(cadata=self.authority)
        user = self.kubeconfig["users"][0]["user"]
        with tempfile.NamedTemporaryFile() as pem:
            pem.write(b64decode(user["client-certificate-data"]))
            pem.write(b64decode(user["client-key-data"]))
            pem.flush()
            self.context.load_cert_chain(pem.name)
        self.problem = ""

    def get(self, path):
        """The object, or an empty one while the API cannot give it."""
        url = self.cluster["server"] + path
        try:
            return json.loads(web.get(url, self.context))
        except web.FAILURES as error:
            self.problem = f'Get "{url}": {error}'
            self.log.once("debug", f"Still waiting for the Kubernetes API: {self.problem}")
            return {}

    def wait(self, minutes, purpose, probe, failure, exit_code):
        deadline = time.monotonic() + minutes * 60
        until = time.strftime("%-I:%M%p %Z", time.localtime(time.time() + minutes * 60))
        self.log("info", f"Waiting up to {minutes}m0s (until {until}) {purpose}...")
        while not (result := probe()):
            if time.monotonic() > deadline:
                raise Fatal(f"{failure}: {self.problem or 'context deadline exceeded'}", exit_code)
            time.sleep(POLL_SECONDS)
        self.problem = ""
        return result

    def is_bootstrapped(self):
        marker = self.get("/api/v1/namespaces/kube-system/configmaps/bootstrap")
        return marker.get("data", {}).get("status") == "complete"

    def is_initialized(self):
        version = self.get(f"{CONFIG}/clusterversions/version")
        if message := _conditions(version).get("Progressing", {}).get("message"):
            self.problem = message
            self.log.once("debug", f"Still waiting for the cluster to initialize: {message}")
        wanted = {"Available": "True", "Failing": "False", "Progressing": "False"}
        return all(_is(version, kind, status) for kind, status in wanted.items())

    def is_stable(self):
        operators = self.get(f"{CONFIG}/clusteroperators").get("items")
        return operators and all(_is(operator, "Progressing", "False") for operator in operators)

    def trust_router(self, bundle):
        if bundle not in self.authority:
            both = (self.authority + bundle).encode()
            self.cluster["certificate-authority-data"] = b64encode(both).decode()
            self.store.write({"auth/kubeconfig": yaml.safe_dump(self.kubeconfig)})


def bootstrap_complete(store, release):
    watcher, started = Watcher(store), time.monotonic()
    failure = "Bootstrap failed to complete", BOOTSTRAP_FAILED
    purpose = f"for the Kubernetes API at {watcher.cluster['server']}"
    version = watcher.wait(20, purpose, lambda: watcher.get("/version"), *failure)
    store.log("info", f"API {version['gitVersion']} up")
    watcher.wait(45, "for bootstrapping to complete", watcher.is_bootstrapped, *failure)
    store.log("info", "It is now safe to remove the bootstrap resources")
    store.log("info", f"Time elapsed: {time.monotonic() - started:.0f}s")


def install_complete(store, release):
    watcher, log, started = Watcher(store), store.log, time.monotonic()
    purpose = f"for the cluster at {watcher.cluster['server']} to initialize"
    failure = "failed to initialize the cluster", INSTALL_FAILED
    watcher.wait(40, purpose, watcher.is_initialized, *failure)
    purpose = "to ensure each cluster operator has finished progressing"
    watcher.wait(30, purpose, watcher.is_stable, "operators are not stable", OPERATORS_UNSTABLE)
    log("info", "All cluster operators have completed progressing")

    def console():
        found = watcher.get(CONSOLE), watcher.get(ROUTER_CA)
        return all(found) and found

    route, router_ca = watcher.wait(2, "for the openshift-console route", console, *failure)
    watcher.trust_router(router_ca["data"]["ca-bundle.crt"])
    password = (store.directory / "auth/kubeadmin-password").read_text()
    log("info", "Install complete!")
    log(
        "info",
        "To access the cluster as the system:admin user when using 'oc', run "
        f"'export KUBECONFIG={store.directory}/auth/kubeconfig'",
    )
    log("info", f"Access the OpenShift web-console here: https://{route['spec']['host']}")
    log("info", f'Login to the console with user: "kubeadmin", and password: "{password}"')
    log("info", f"Time elapsed: {time.monotonic() - started:.0f}s")


def agent_bootstrap_complete(store, release):
    if "agentConfig" not in store.state:
        raise Fatal("failed to load the agent's assets from the state file")
    watcher = Watcher(store)

    def probe():
        api_is_up = bool(watcher.get("/version"))
        if api_is_up:
            store.log.once("info", "Bootstrap Kube API Initialized")
            if watcher.is_bootstrapped():
                return True
        if not _report_hosts(store) and not api_is_up:
            store.log.once(
                "info", "Waiting for cluster install to initialize. Sleeping for 30 seconds"
            )
        return False

    failure = "Bootstrap failed to complete: bootstrap process timed out", BOOTSTRAP_FAILED
    watcher.wait(60, "for bootstrapping to complete", probe, *failure)
    store.log("info", "Bootstrap configMap status is complete")
    store.log("info", "cluster bootstrap is complete")


def agent_install_complete(store, release):
    agent_bootstrap_complete(store, release)
    install_complete(store, release)


def _report_hosts(store):
    """Log what the assisted service has to say, and tell whether it answered."""
    address = store.state["agentConfig"]["rendezvousIP"]
    url = f"http://{address}:8090/api/assisted-install/v2/clusters"
    try:
        reply = web.get(url, headers={"Authorization": store.state["agentToken"]}, timeout=3)
    except web.FAILURES:
        return False
    (cluster,) = json.loads(reply)
    store.log.once("info", cluster["status_info"])
    for host in cluster["hosts"]:
        store.log.once("info", f"Host {host['hostname']}: Successfully registered")
        for failure in host["failures"]:
            store.log.once("warning", f"Host {host['hostname']} validation: {failure}")
    return True
