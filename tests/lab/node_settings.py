"""Edits of the nodes' settings in a lab, and the check that every node has them."""

import base64
import json

from okd_infra.plan.mirrors import by_source
from tests.testbed.okd.cluster import rendering
from tests.testbed.okd.cluster.api import resource
from tests.testbed.site.proxy import WebProxy

PROXY = "http://proxy.lab.example:3128"
MIRROR = {"source": "quay.io/okd/scos-release", "mirrors": ["mirror.lab.example/okd"]}
MOTD = "/etc/motd"


def serve_proxy_and_mirror(lab):
    lab.mirror.publish("https://mirror.lab.example/v2/")
    return WebProxy(lab.network, [PROXY])


def set_login(lab, password):
    login = base64.b64encode(f"ada:{password}".encode()).decode()
    lab.set_secret("pullSecret", json.dumps({"auths": {"registry.lab.example": {"auth": login}}}))
    return login


def set_motd(lab, text, roles=("master", "worker")):
    """Writes the manifests of a file on the nodes, which reboots them. None removes the file."""
    (folder := lab.project.directory / "manifests").mkdir(exist_ok=True)
    file = {"path": MOTD, "contents": {"source": f"data:,{text}"}}
    spec = {"config": {"ignition": {"version": "3.2.0"}, "storage": {"files": [file]}}}
    configs = [
        resource(
            "MachineConfig", f"50-{r}-motd", metadata={"labels": {rendering.ROLE: r}}, spec=spec
        )
        for r in (roles if text else ())
    ]
    (folder / "motd.yaml").write_text("\n---\n".join(map(json.dumps, configs)))
    lab.edit("cluster.manifests", "manifests")


def assert_on_every_node(lab, *, login=None, motd=None, other_cas=0):
    plan, operator = lab.plan, lab.okd.cluster.machine_config
    cluster = plan.settings.cluster
    mirrors = {(source, name) for source, names in by_source(plan).items() for name in names}
    cas = (cluster.trust_bundle or "").count("BEGIN") + plan.settings.helper.image_cache
    for node in plan.control_plane + plan.workers:

        def text(path, name=node.name):
            return operator.text_on(name, path)

        keys = "\n".join(rendering.keys_of(operator.spec_on(node.name))).splitlines()
        assert {key for key in keys if key.endswith(" colleague")} == set(cluster.ssh_keys)
        assert set(rendering.mirrors_in(text(rendering.REGISTRIES))) == mirrors
        assert (cluster.trust_bundle or "") in text(rendering.CA_BUNDLE)
        assert text(rendering.CA_BUNDLE).count("BEGIN") == cas + other_cas
        assert (PROXY in text(rendering.PROXY)) == bool(cluster.proxy)
        auths = json.loads(text(rendering.PULL_SECRET))["auths"]
        assert auths.get("registry.lab.example", {}).get("auth") == login
        assert text(MOTD) == motd
