"""GitHub, the update services and the releases' checksums, on loopback."""

import pytest

from okd_infra.render.downloads import release_url
from okd_infra.upstream import web
from tests.stacks import plan_of
from tests.testbed import tools
from tests.testbed.okd import update_services
from tests.testbed.okd.release_lists import ReleaseLists
from tests.testbed.okd.update_services import risk
from tests.testbed.site import authority
from tests.testbed.site.loopback import OFFLINE, LoopbackInternet


class Upstream:
    def __init__(self, internet, monkeypatch):
        self.internet, self._monkeypatch, self.payloads = internet, monkeypatch, {}
        update_services.publish(internet, self.payloads)
        self.lists = ReleaseLists(internet, self.payloads)
        self.github = self.lists.github
        self._set(internet.variables | {"GH_TOKEN": "", "GITHUB_TOKEN": ""})

    def release(self, version, *risks, is_listed=True):
        about = {"version": version, "announced": "", "is_listed": is_listed, "risks": list(risks)}
        self.payloads[version] = about
        self.internet.publish(f"{release_url(plan_for(version))}/sha256sum.txt", b"sums")

    def disconnect(self):
        self._set(OFFLINE)

    def _set(self, variables):
        for name, value in variables.items():
            self._monkeypatch.setenv(name, value)


def plan_for(version, changes=None):
    distribution = "okd" if "okd" in version else "openshift"
    chosen = {"cluster.version": version, "cluster.distribution": distribution}
    return plan_of(chosen | (changes or {}))


@pytest.fixture
def upstream(monkeypatch):
    tools.require(authority.CA_FILE)
    web._trust.cache_clear()
    upstream = Upstream(internet := LoopbackInternet(), monkeypatch)
    for version in ("4.19.0-okd-scos.19", "4.20.0-okd-scos.6", "4.21.0-okd-scos.11"):
        upstream.release(version)
    # As upstream has it: blocked in the graph data, and in no graph.
    upstream.release("4.22.0-okd-scos.6", risk("CRI-O hangs."), is_listed=False)
    upstream.release("4.22.0-okd-scos.7", is_listed=False)
    upstream.release("4.22.0-okd-scos.9", risk("On some hardware.", applies=False))
    upstream.release("4.22.0-okd-scos.10")
    upstream.release("4.22.0-okd-scos.11", risk("It is not signed."))
    upstream.release("5.0.0-okd-scos.ec.1")
    yield upstream
    internet.close()
    assert (upstream.github.offences, upstream.github.leaks) == (0, [])
