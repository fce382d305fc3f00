"""What a cluster's nodes answer on 6443, 22623, 80, 443 and 1936."""

import json

from .. import certificates, wire
from ..installer import ignition, pki
from ..wire import Reply
from .serving import Serving

KUBELET_SETTINGS = "/etc/kubernetes/kubelet.json"
ROUTER_AUTHORITY = "ingress-operator"


class Endpoints:
    """Each attribute maps ports to their handlers."""

    def __init__(self, cluster):
        self._cluster = cluster
        assets = cluster.assets
        names = [f"api-int.{assets.zone}", *filter(None, [assets.api_vip])]
        identity = certificates.issue(assets.tls, "root-ca", "machine-config-server", names=names)
        config_tls = certificates.server_context(identity)
        authority = pki.generate({ROUTER_AUTHORITY: 730})
        self.router_authority = authority[f"{ROUTER_AUTHORITY}.crt"]
        wildcard = [f"*.apps.{assets.zone}"]
        identity = certificates.issue(authority, ROUTER_AUTHORITY, "router", names=wildcard)

        self.serving = Serving(cluster, identity, self.router_authority)
        self.api = {6443: wire.relay_to(cluster.control_plane.connect)}
        self.bootstrap_configs = {22623: self._config_server(["master"], config_tls)}
        self.configs = {22623: self._config_server(["master", "worker"], config_tls)}
        self.router = {
            80: wire.http_service(self._route_plain),
            443: wire.http_service(self._route, self.serving.routers),
            1936: wire.http_service(lambda r: Reply(200 if r.path == "/healthz/ready" else 401)),
        }

    def machine_config(self, role):
        """The Ignition config of a pool."""
        cluster = self._cluster
        name, spec = cluster.machine_config.for_new_node(role)
        settings = {"clusterID": cluster.assets.cluster_id, "role": role, "config": name}
        config = ignition.config({KUBELET_SETTINGS: json.dumps(settings)})
        config["storage"]["files"] += spec["config"]["storage"]["files"]
        config["passwd"]["users"] += spec["config"]["passwd"]["users"]
        return config

    def _config_server(self, pools, tls):
        """After machine-config-operator's pkg/server/api.go."""

        def respond(request):
            if request.command not in ("GET", "HEAD"):
                return Reply(405)
            if request.path == "/healthz":
                return Reply(200)
            if not request.path.startswith("/config/"):
                return Reply(404)
            if (pool := request.path.removeprefix("/config/")) not in pools:
                return Reply(500)
            return Reply(200, json.dumps(self.machine_config(pool)).encode())

        return wire.http_service(respond, tls)

    def _route(self, request):
        if _host(request) == self._cluster.oauth.host:
            return self._cluster.oauth.respond(request)
        if self._is_routed(request):
            heard = {k: v for k, v in request.headers.items() if "forwarded" in k.lower()}
            return Reply(200, f"{_host(request)}\n".encode(), heard)
        return Reply(503, b"Application is not available\n")

    def _route_plain(self, request):
        if self._is_routed(request):
            return Reply(302, headers={"Location": f"https://{_host(request)}{request.path}"})
        return Reply(503, b"Application is not available\n")

    def _is_routed(self, request):
        return any(r["spec"].get("host") == _host(request) for r in self._cluster.all("Route"))


def _host(request):
    return (request.headers["Host"] or "").partition(":")[0]
