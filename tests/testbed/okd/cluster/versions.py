"""The cluster version operator, after its pkg/cvo and pkg/payload/precondition."""

import base64
import json
import threading
import time

from .. import update_services
from ..update_services import minor
from . import resources
from .api import ignoring, timestamp
from .control_plane import MCO

SECONDS_PER_UPGRADE = 2
SECONDS_TO_REACT = 1  # to fetch a new channel, to judge its risks, and to start a capability
SIGNATURES = "release.openshift.io/verification-signatures"
UNVERIFIED = (
    "The update cannot be verified: unable to verify {digest} against keyrings: "
    "verifier-public-key-ci"
)


class Versions:
    """blocker   the message of Upgradeable=False
    payloads  the releases, as in `Releases`
    requests  every desiredUpdate that it has seen
    """

    def __init__(self, cluster, payloads):
        self._cluster, self.payloads = cluster, payloads
        release = cluster.assets.release
        self.desired = {"version": release["version"], "image": release["image"]}
        self.blocker, self.requests = "", []
        self._enabled = resources.capabilities(cluster.assets.install_config.get("capabilities"))
        self._history = [self._begun()]
        self._refusal, self._upgrade_began = "", None
        self._noticed = {}
        self._retrieval_error, self._updates = "", {}

    @property
    def is_upgrading(self):
        return self._upgrade_began is not None

    def reconcile(self):
        spec = self._cluster.spec("ClusterVersion", "version")
        self._enable(spec.get("capabilities"))
        self._take(spec.get("desiredUpdate"))
        self._retrieve(spec.get("upstream") or update_services.OPENSHIFT, spec.get("channel"))
        is_due = self.is_upgrading and time.monotonic() - self._upgrade_began > SECONDS_PER_UPGRADE
        if is_due and self._cluster.holds.allow("upgrade"):
            release = self.payloads[_digest(self.desired["image"])]
            data = {"releaseVersion": release["version"], "stream": json.dumps(release["stream"])}
            self._cluster.api.patch("ConfigMap", "coreos-bootimages", {"data": data}, MCO)
            self._upgrade_began = None

    def status(self, failing, total):
        """The conditions, each as a flag and a message, and the other fields."""
        installed, version = self._cluster.is_installed, self.desired["version"]
        is_working = self.is_upgrading or not installed
        if not is_working and self._history[0]["state"] == "Partial":
            self._history[0] |= {"state": "Completed", "completionTime": timestamp()}
        done = total // 2 if self.is_upgrading else total - len(failing)
        working = f"Working towards {version}: {done} of {total} done" * is_working
        trouble = f"Cluster operators {', '.join(failing)} are not healthy" if failing else ""
        conditions = {
            "Available": (installed, working),
            "Progressing": (is_working, working),
            "Failing": (installed and bool(failing), trouble),
            "ReleaseAccepted": (not self._refusal, self._refusal),
            "RetrievedUpdates": (not self._retrieval_error, self._retrieval_error),
            "Upgradeable": (not self.blocker, self.blocker),
        }
        return conditions, {
            "desired": self.desired,
            "history": [dict(entry) for entry in self._history],
            "availableUpdates": self._updates.get("available", []),
            "conditionalUpdates": self._updates.get("conditional", []),
            "capabilities": {"enabledCapabilities": sorted(self._enabled)},
            "observedGeneration": 1,
            "versionHash": "",
        }

    def _has_reacted(self, task, value):
        """Whether `value` has been the same for a moment. Until then, the old status stays."""
        if self._noticed.get(task, (None,))[0] != value:
            self._noticed[task] = value, time.monotonic()
            timer = threading.Timer(SECONDS_TO_REACT, self._cluster.wake)
            timer.daemon = True
            timer.start()
        return time.monotonic() - self._noticed[task][1] >= SECONDS_TO_REACT

    def _enable(self, asked):
        """A capability is never turned off again."""
        new = resources.capabilities(asked) - self._enabled if asked else set()
        if new and self._has_reacted("capabilities", new):
            self._enabled |= new
            for item in resources.of_capabilities(self._cluster.assets, new):
                with ignoring(409):
                    self._cluster.api.create(item)

    def _take(self, wanted):
        self._refusal = ""
        if wanted and wanted["image"] != self.desired["image"]:
            if wanted not in self.requests:
                self.requests.append(wanted)
            self._refusal = self._objection(wanted)
            if not self._refusal:
                self.desired = {key: wanted[key] for key in ("version", "image")}
                self._history.insert(0, self._begun())
                self._upgrade_began = time.monotonic()

    def _objection(self, wanted):
        """As the real one, it lets any release of 4 go to 5.0."""
        named = f'version="{wanted["version"]}" image="{wanted["image"]}"'
        digest = _digest(wanted["image"])
        if not (release := self.payloads.get(digest)):
            return f"Retrieving payload failed {named} failure=Unable to download the update"
        if wanted.get("force"):
            return ""
        if not self._is_verified(release, digest):
            return f"Retrieving payload failed {named} failure={UNVERIFIED.format(digest=digest)}"
        now, then = minor(self.desired["version"]), minor(release["version"])
        if then != (5, 0) and then > (now[0], now[1] + 1):
            return f"Preconditions failed for payload loaded {named}: more than one minor version"
        if self.blocker and then != now:
            return f"Preconditions failed for payload loaded {named}: {self.blocker}"
        return ""

    def _is_verified(self, release, digest):
        """Labelled ConfigMaps come first, and then the store (library-go's pkg/verify/store)."""
        stored = (
            base64.b64decode(value)
            for each in self._cluster.api.list("ConfigMap", "openshift-config-managed")
            if SIGNATURES in each["metadata"].get("labels", {})
            for key, value in each.get("binaryData", {}).items()
            if key.startswith(digest.replace(":", "-"))
        )
        if update_services.signature(digest) in stored:
            return True
        is_connected = "store" not in release or release["store"].is_on
        return is_connected and digest in (_digest(release[image]) for image in release["signed"])

    def _retrieve(self, upstream, channel):
        if not self._has_reacted("retrieve", (upstream, channel)):
            return
        self._retrieval_error, self._updates = "", {}
        if not channel:
            self._retrieval_error = "The update channel has not been configured."
            return
        graph = update_services.graph(self.payloads, upstream, channel)
        nodes = [{"version": node["version"], "image": node["payload"]} for node in graph["nodes"]]
        by_version, running = {node["version"]: node for node in nodes}, self.desired["version"]
        if running not in by_version:
            self._retrieval_error = (
                "Unable to retrieve available updates: currently reconciling cluster version "
                f'{running} not found in the "{channel}" channel'
            )
            return
        has_judged = self._has_reacted("judge", (upstream, channel))
        conditional = [
            _conditional(by_version[edge["to"]], group["risks"], has_judged)
            for group in graph.get("conditionalEdges", ())
            for edge in group["edges"]
            if edge["from"] == running
        ]
        available = [
            nodes[to] for start, to in graph["edges"] if nodes[start]["version"] == running
        ]
        available += [c["release"] for c in conditional if c["conditions"][0]["status"] == "True"]
        self._updates = {"available": available, "conditional": conditional}

    def _begun(self):
        times = {"startedTime": timestamp(), "completionTime": None}
        return self.desired | times | {"state": "Partial", "verified": False}


def _conditional(release, risks, has_judged):
    never = [{"type": "PromQL", "promql": {"promql": "vector(0)"}}]
    applying = [risk for risk in risks if risk["matchingRules"] != never]
    recommended = {
        "type": "Recommended",
        "status": str(not applying) if has_judged else "Unknown",
        "reason": "Evaluated" if has_judged else "EvaluationFailed",
        "message": "\n\n".join(f"{risk['message']} {risk['url']}" for risk in applying),
        "lastTransitionTime": "2026-01-01T00:00:00Z",
    }
    return {"release": release, "risks": risks, "conditions": [recommended]}


def _digest(image):
    return image.partition("@")[2]
