"""Large folders and many charts, on the real API server with the real oc and helm."""

import json
import subprocess
import sys
import time

import pytest
import yaml

from okd_infra.onhelper.addons import installing
from tests import stacks
from tests.onhelper import machine
from tests.onhelper.addons.bed import Bed, config_map, definition
from tests.testbed.okd.cluster.api import resource
from tests.testbed.okd.cluster.control_plane import ControlPlane
from tests.testbed.okd.cluster.resources import pod_template

from . import Table
from .everyday import medians, proportional_kib

ROUNDS = 3
CONVERGE = """
import json, pathlib, sys
from okd_infra.onhelper import paths
for name, path in json.loads(sys.argv[1]).items():
    setattr(paths, name, pathlib.Path(path))
from okd_infra.onhelper.addons import installing
kubeconfig, port = paths.KUBECONFIG.read_text(), int(sys.argv[2])
api = installing.kube.Api(kubeconfig, "127.0.0.1", ["127.0.0.1"], port)
installing.converge(api, json.load(sys.stdin))
"""


def small_objects(count):
    for name in (f"object-{number}" for number in range(count // 4)):
        yield config_map(name, text="x" * 200)
        yield resource("Secret", name, stringData={"key": "value"})
        yield resource("ServiceAccount", name)
        yield resource("Deployment", name, spec=pod_template(name) | {"replicas": 0})


def large_folder(bed):
    folder, names = bed.folder("large", *small_objects(1000)), iter(range(2 * ROUNDS))
    requests = [bed.request({f"ours-{n}": folder | {"timeout": "10m"}}) for n in range(ROUNDS)]

    def ours():
        bed.forget_addons()
        installing.converge(bed.client, requests.pop())

    def by_oc():
        bed.api.create(resource("Namespace", name := f"oc-{next(names)}"))
        bed.plane.oc("apply", "--server-side", "-n", name, "-f", bed.directory / "large")

    return medians(ours, by_oc, rounds=ROUNDS)


def many_charts(bed):
    """The peak MiB of the helper's program with all that it starts."""
    bed.forget_addons()
    charts = {f"chart-{n}": bed.chart(f"chart{n}", *small_objects(4)) for n in range(50)}
    request = bed.request({name: chart | {"timeout": "20m"} for name, chart in charts.items()})
    (file := bed.directory / "request.json").write_text(json.dumps(request))
    places = {
        name: str(getattr(machine.paths, name)) for name in ("HOME", "JOBS", "TOOLS", "KUBECONFIG")
    }
    argv = sys.executable, "-c", CONVERGE, json.dumps(places), str(bed.plane.port)
    with file.open() as stdin:
        process = subprocess.Popen(
            argv, stdin=stdin, stderr=subprocess.DEVNULL, start_new_session=True
        )
    peak = 0
    while process.poll() is None:
        peak = max(peak, sum(proportional_kib(process.pid)))
        time.sleep(0.1)
    assert process.returncode == 0
    return peak // 1024


def large_manifest(directory):
    """The seconds that one of 2 MB adds to `check`, and those of libyaml."""
    fields = {
        f"field{n}": {"type": "string", "description": "A field. " * 5} for n in range(17_000)
    }
    crd = definition("Large", versions=["v1"])
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"] = fields
    text = yaml.dump(crd, Dumper=yaml.CSafeDumper)
    assert len(text) > 2_000_000

    def checking(name, content):
        (folder := directory / name / "addon").mkdir(parents=True)
        (folder / "a.yaml").write_text(content)
        config = {
            f"okd-infra:{k}": v for k, v in stacks.settings("addons.a.manifests: addon").items()
        }
        (file := folder.parent / "Pulumi.lab.yaml").write_text(yaml.safe_dump({"config": config}))
        argv = sys.executable, "-m", "okd_infra", "check", "--config-file", file
        return lambda: subprocess.run(argv, check=True, capture_output=True)

    large, small = checking("large", text), checking("small", yaml.safe_dump(config_map("a")))
    large, small, libyaml = medians(
        large, small, lambda: yaml.load(text, yaml.CSafeLoader), rounds=7
    )
    return large - small, libyaml


def run(directory):
    check = large_manifest(directory)
    with pytest.MonkeyPatch.context() as patch, machine.WebServer() as web:
        machine.with_root(directory / "root", patch)
        with ControlPlane(directory / "plane") as plane:
            bed = Bed(plane, directory / "project", web)
            peak, folder = many_charts(bed), large_folder(bed)
    rows = {
        what: [f"{ours:.2f}", baseline, f"{theirs:.2f}", f"{ours / theirs:.2f}"]
        for what, baseline, (ours, theirs) in (
            ("Applying 1,000 manifests", "`oc apply --server-side`", folder),
            ("What a manifest of 2 MB adds to `check`", "libyaml loading it", check),
        )
    }
    title = f"50 charts peak at {peak} MiB."
    yield Table(title, ["Seconds", "Baseline", "Its seconds", "Ratio"], rows)
