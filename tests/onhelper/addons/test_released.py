"""Add-ons that 0.2.0's own code has applied, taken over by today's."""

import importlib
import sys

import pytest
import yaml

from okd_infra.onhelper import paths
from okd_infra.onhelper.addons import installing, inventory
from okd_infra.onhelper.addons.discovery import Discovery
from tests.lab import released
from tests.onhelper.addons.bed import claim, config_map, custom
from tests.testbed.okd.cluster.api import resource


@pytest.fixture
def up_with_0_2_0(bed, tmp_path, monkeypatch):
    top = released.unpack("0.2.0", tmp_path / "release")
    (top / "okd_infra/onhelper").rename(top / "former_helper")
    monkeypatch.syspath_prepend(top)
    former = importlib.import_module("former_helper.addons.installing")
    for name in ("HOME", "JOBS", "TOOLS", "KUBECONFIG"):
        monkeypatch.setattr(f"former_helper.paths.{name}", getattr(paths, name))
    client = former.kube.Api(
        bed.plane.kubeconfig.read_text(), "127.0.0.1", ["127.0.0.1"], bed.plane.port
    )
    yield lambda request: former.converge(client, request)
    for name in [name for name in sys.modules if name.startswith("former_helper")]:
        del sys.modules[name]


def test_its_inventory_opens_with_no_deletion_and_is_pruned_later(bed, up_with_0_2_0, capsys):
    hook = resource("Secret", "hook", stringData={"a": "1"})
    hook["metadata"]["annotations"] = {
        "argocd.argoproj.io/hook": "PreSync",
        "argocd.argoproj.io/hook-delete-policy": "HookSucceeded",
    }
    role = resource("ClusterRoleBinding", "a:b@c", roleRef={"kind": "ClusterRole", "name": "view"})
    own, of_chart = [hook, role, custom("db"), config_map("a")], [claim("pages"), config_map("b")]
    left = [claim("old"), resource("Namespace", "left"), config_map("x", "left")]
    chart = bed.chart("wiki", *of_chart)
    up_with_0_2_0(bed.request({"wiki": chart | bed.folder("a", *own, *left)}))
    bed.api.create(config_map("users", "left"))
    addon = chart | bed.folder("a", *own)
    up_with_0_2_0(saved := bed.request({"wiki": addon}))
    bed.api.delete("ConfigMap", "users", "left")

    def uids():
        found = (bed.live(each, "wiki") or bed.live(each) for each in (*own, *of_chart, *left[:2]))
        return [each and each["metadata"]["uid"] for each in found]

    before = uids()
    assert all(before)
    discovery = Discovery(bed.client)
    assert inventory.load(discovery)["wiki"].fault(discovery) is None
    capsys.readouterr()
    installing.converge(bed.client, saved)
    assert "ready" not in capsys.readouterr().err
    # 0.2.0 sent each file in a spelling of its own, so the request changes.
    bed.folder("a", files={"all.yaml": yaml.safe_dump_all(own)})
    bed.up(wiki=addon)
    assert uids() == before
    bed.up()
    assert list(map(bool, uids())) == [False, False, True, False, True, False, True, True]
