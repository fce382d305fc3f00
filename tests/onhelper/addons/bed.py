"""Add-ons from a stack's settings to the real API server, with the real oc and helm."""

import contextlib
import json
import shutil
import threading

import yaml

from okd_infra.config.models import Secrets
from okd_infra.config.stackfile import Document
from okd_infra.onhelper import paths
from okd_infra.onhelper.addons import installing, manifests
from okd_infra.onhelper.cluster import kube
from okd_infra.plan.load import load
from okd_infra.render import addon_requests
from tests import stacks
from tests.testbed import tools
from tests.testbed.okd import wire
from tests.testbed.okd.cluster import definitions
from tests.testbed.okd.cluster.api import resource, timestamp
from tests.testbed.site import charts
from tests.testbed.waiting import wait_until

CLAIM_SPEC = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
GROUP, FINALIZER = "db.example", "db.example/backup"


def config_map(name, namespace=None, **data):
    return resource("ConfigMap", name, namespace, data=data)


def claim(name, namespace=None, **metadata):
    return resource("PersistentVolumeClaim", name, namespace, metadata=metadata, spec=CLAIM_SPEC)


def custom(name, kind="Database", version="v1", **metadata):
    return {"apiVersion": f"{GROUP}/{version}", "kind": kind, "metadata": {"name": name} | metadata}


def definition(kind, group=GROUP, versions=("v1", "v2"), scope="Namespaced"):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    listed = [
        {"name": name, "served": True, "storage": name == versions[0], "schema": schema}
        for name in versions
    ]
    names = {"kind": kind, "plural": f"{kind.lower()}s"}
    spec = {"group": group, "names": names, "scope": scope, "versions": listed}
    metadata = {"annotations": {"api-approved.kubernetes.io": "unapproved"}}
    return resource(
        "CustomResourceDefinition", f"{names['plural']}.{group}", metadata=metadata, spec=spec
    )


def subscription(package, **spec):
    spec |= {"name": package, "source": "community", "sourceNamespace": "openshift-marketplace"}
    return resource("Subscription", package, spec=spec)


def owned_by(found):
    owner = {key: found[key] for key in ("apiVersion", "kind")}
    return [owner | {key: found["metadata"][key] for key in ("name", "uid")}]


class Bed:
    """One stack's project folder and helper. It needs the fixtures `helper` and `web`."""

    def __init__(self, plane, directory, web):
        self.plane, self.api, self.directory, self._web = plane, plane.api, directory, web
        directory.mkdir(exist_ok=True)
        for name in ("oc", "helm"):
            (paths.TOOLS / name).symlink_to(tools.find(name))
        (paths.TOOLS / "helm.version").write_text(
            addon_requests.removal(stacks.plan_of())["helm"]["version"]
        )
        paths.KUBECONFIG.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(plane.kubeconfig, paths.KUBECONFIG)
        self.client = kube.Api(plane.kubeconfig.read_text(), "127.0.0.1", ["127.0.0.1"], plane.port)
        self.secrets = {}

    def folder(self, name, *objects, files=()):
        """Replaces what it held."""
        shutil.rmtree(top := self.directory / name, ignore_errors=True)
        top.mkdir(parents=True)
        texts = {f"{number:04}.yaml": yaml.safe_dump(each) for number, each in enumerate(objects)}
        for path, content in (texts | dict(files)).items():
            (top / path).parent.mkdir(parents=True, exist_ok=True)
            (top / path).write_bytes(content if isinstance(content, bytes) else content.encode())
        return {"manifests": name, "timeout": "1m"}

    def chart(self, name, *objects, template="", crds=()):
        text = yaml.safe_dump_all(objects) + template
        version = f"1.0.{len(self._web.files)}"
        about = json.dumps({"apiVersion": "v2", "name": name, "version": version})
        files = {"Chart.yaml": about, "values.yaml": "{}", "templates/all.yaml": text}
        files |= {"crds/all.yaml": yaml.safe_dump_all(crds)} if crds else {}
        archive = charts.packed({f"{name}/{path}": each.encode() for path, each in files.items()})
        self._web.files[path := f"/{name}-{version}.tgz"] = archive
        return {"chart": self._web.url + path, "timeout": "1m"}

    def request(self, addons):
        document = Document("stack", stacks.settings({"addons": addons}), folders=(self.directory,))
        secrets = Secrets.model_construct(addon_secrets=self.secrets)
        return json.loads(json.dumps(addon_requests.request(load(document).plan, secrets, "1")))

    def up(self, **addons):
        installing.converge(self.client, self.request(addons))

    def helm(self, *words):
        return manifests.helm(self.request({}), *words)

    def live(self, manifest, namespace=None):
        """None also if it is being deleted."""
        version, metadata = manifest["apiVersion"], manifest["metadata"]
        root = f"/apis/{version}" if "/" in version else "/api/v1"
        namespace = metadata.get("namespace") or namespace
        scope = f"/namespaces/{namespace}" if namespace else ""
        plural = manifest["kind"].lower() + ("es" if manifest["kind"].endswith("s") else "s")
        found = self.client.find(f"{root}{scope}/{plural}/{metadata['name']}")
        return None if not found or "deletionTimestamp" in found["metadata"] else found

    def has_namespace(self, name):
        return bool(self.live(resource("Namespace", name)))

    def forget_addons(self):
        self.client.delete("/api/v1/namespaces/okd-infra/secrets")


class Operators(contextlib.AbstractContextManager):
    """OLM, the operators that it installs, and the nodes that run Jobs.

    `packages` has the CRDs that each brings. An operator removes FINALIZER only while its
    ClusterServiceVersion exists. A Job fails if its image says so. `ran` lists the Jobs that ended.
    """

    def __init__(self, plane):
        self._api, self.packages, self.ran = plane.api, {}, []
        definitions.install(self._api, ["Subscription", "ClusterServiceVersion", "OperatorGroup"])
        self._api.create(definition("InstallPlan", "operators.coreos.com", ["v1alpha1"]))
        self._has_ended = threading.Event()
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def __exit__(self, *_):
        self._has_ended.set()
        self._thread.join()

    def _work(self):
        while not self._has_ended.wait(0.2):
            with contextlib.suppress(*wire.FAILURES):
                for each in self._api.list("Subscription"):
                    self._install(each, each["metadata"]["name"], each["metadata"]["namespace"])
                for job in self._api.request("GET", "/apis/batch/v1/jobs")["items"]:
                    self._run(job)

    def _install(self, found, name, namespace):
        csv, crds = f"{name}.v1", self.packages.get(found["spec"]["name"], [])
        plans = f"/apis/operators.coreos.com/v1alpha1/namespaces/{namespace}/installplans"
        status = {
            "lastUpdated": timestamp(),
            "installPlanRef": {"name": name, "namespace": namespace},
        }
        if "status" not in found:
            plan = {"apiVersion": found["apiVersion"], "kind": "InstallPlan"}
            plan["metadata"] = {"name": name, "ownerReferences": owned_by(found)}
            plan["spec"] = {"approved": found["spec"].get("installPlanApproval") != "Manual"}
            self._api.request("POST", plans, plan)
            self._api.set_status("Subscription", name, status, namespace)
        elif "installedCSV" in found["status"]:
            if self._api.get("ClusterServiceVersion", csv, namespace):
                self._finalize(crds)
        elif self._api.request("GET", f"{plans}/{name}")["spec"]["approved"]:
            for crd in crds:
                self._api.apply(crd)
            owned = {"owned": [{"name": crd["metadata"]["name"]} for crd in crds]}
            spec = {"customresourcedefinitions": owned}
            self._api.apply(resource("ClusterServiceVersion", csv, namespace, spec=spec))
            self._api.set_status("ClusterServiceVersion", csv, {"phase": "Succeeded"}, namespace)
            self._api.set_status("Subscription", name, status | {"installedCSV": csv}, namespace)

    def _finalize(self, crds):
        for spec in (crd["spec"] for crd in crds if crd["spec"]["group"] == GROUP):
            root, plural = f"/apis/{GROUP}/v1", spec["names"]["plural"]
            for each in self._api.request("GET", f"{root}/{plural}")["items"]:
                if "deletionTimestamp" in (metadata := each["metadata"]):
                    path = f"{root}/namespaces/{metadata['namespace']}/{plural}/{metadata['name']}"
                    change = {"metadata": {"finalizers": None}}
                    self._api.request("PATCH", path, change, "merge-patch+json")

    def _run(self, job):
        if job["status"].get("conditions"):
            return
        metadata, image = job["metadata"], job["spec"]["template"]["spec"]["containers"][0]["image"]
        kinds = (
            ("FailureTarget", "Failed") if "fail" in image else ("SuccessCriteriaMet", "Complete")
        )
        status = {
            "startTime": timestamp(),
            **({} if "fail" in image else {"completionTime": timestamp()}),
        }
        status["conditions"] = [
            {"type": kind, "status": "True", "message": image} for kind in kinds
        ]
        path = f"/apis/batch/v1/namespaces/{metadata['namespace']}/jobs/{metadata['name']}/status"
        self.ran.append(metadata["name"])
        self._api.request("PATCH", path, {"status": status}, "merge-patch+json")


def await_gone(bed, manifest, namespace=None):
    wait_until(lambda: not bed.live(manifest, namespace), f"{manifest['kind']} to go", 90)
