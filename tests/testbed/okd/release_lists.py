"""What GitHub has on the releases: OKD's list of them, and both distributions' graph data.

The files follow the README of openshift/cincinnati-graph-data.
"""

import re

import yaml

from ..site.github import GitHub
from .update_services import minor

GRAPH_DATA = {
    True: "okd-project/cincinnati-graph-data",
    False: "openshift/cincinnati-graph-data",
}


class ReleaseLists:
    """`payloads` is as in `Releases`. A test may add to:

    on_github  more entries of OKD's list
    files      more files of the graph data, by path
    """

    def __init__(self, internet, payloads):
        self._payloads, self.on_github, self.files = payloads, [], {}
        self.github = GitHub(internet)
        self.github.publish_releases("okd-project/okd", self._okd_releases)
        for is_okd, repository in GRAPH_DATA.items():
            self.github.publish_archive(repository, lambda is_okd=is_okd: self._graph_data(is_okd))

    def _releases(self, is_okd):
        every = {each["version"]: each for each in self._payloads.values()}
        return {version: each for version, each in every.items() if ("okd" in version) == is_okd}

    def _okd_releases(self):
        return [*map(github_entry, self._releases(is_okd=True)), *self.on_github]

    def _graph_data(self, is_okd):
        files = {"channels/candidate-4.2.yaml": {"name": "candidate-4.2", "versions": ["4.2.0"]}}
        for version, release in self._releases(is_okd).items():
            kinds = ["candidate"] if _is_candidate(version) else ["candidate", "stable"]
            for kind in kinds if release["is_listed"] else ():
                name = "{}-{}.{}".format(kind, *minor(version))
                channel = files.setdefault(f"channels/{name}.yaml", {"name": name, "versions": []})
                channel["versions"].append(version)
            for risk in release["risks"]:
                block = {"to": version, "from": ".*", **risk}
                files[f"blocked-edges/{version}-{risk['name']}.yaml"] = block
        texts = {path: yaml.safe_dump(content) for path, content in files.items()}
        return {"version": "1.1.0", "channels/OWNERS": "approvers: [", **texts, **self.files}


def github_entry(tag, **fields):
    return {"tag_name": tag, "prerelease": _is_candidate(tag), "draft": False} | fields


def _is_candidate(version):
    return bool(re.search(r"\b[er]c\.", version))
