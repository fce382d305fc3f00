"""Folders and charts as people have them, on the real API server."""

import base64
import json
import re
import shlex
import subprocess

import pytest
import yaml

from okd_infra.onhelper.host.system import Failure
from tests.onhelper.addons.bed import config_map, custom, definition, subscription
from tests.testbed.okd.cluster.api import resource
from tests.testbed.okd.cluster.resources import pod_template

ARGO = "argocd.argoproj.io/"
PASSWORD = 'a "secret"\nkind: with $lines'
ECHO = """{apiVersion: v1, kind: ConfigMap, metadata: {name: echo},
  data: {values: {{ toJson .Values | quote }} }}"""


def job(name, image="busybox", **annotations):
    pod = {"restartPolicy": "Never", "containers": [{"name": "a", "image": image}]}
    prefixed = {ARGO + key.replace("_", "-"): value for key, value in annotations.items()}
    metadata = {"name": name, "annotations": prefixed}
    spec = {"template": {"spec": pod}}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}


def kustomization(**fields):
    return {"kustomization.yaml": yaml.safe_dump(fields)}


def echoed(bed, namespace):
    return json.loads(bed.live(config_map("echo"), namespace)["data"]["values"])


@pytest.mark.parametrize("wave", ["0", "-1"])
def test_a_resource_waits_for_the_operator_beside_it(bed, operators, wave):
    name, kind = f"early{len(wave)}", f"Early{len(wave)}"
    operators.packages[name] = [definition(kind)]
    instance = custom("instance", kind, annotations={f"{ARGO}sync-wave": wave})
    bed.up(**{name: bed.folder("a", instance, subscription(name))})
    assert bed.live(instance, name)


def test_hooks_and_waves_run_in_order_and_once_for_each_edit(bed, operators):
    last = job("", hook="PostSync", hook_delete_policy="HookSucceeded")
    last["metadata"] = {"generateName": "last-", "annotations": last["metadata"]["annotations"]}
    jobs = last, job("a", sync_wave="10"), job("b", sync_wave="9"), job("first", hook="PreSync")
    jobs += job("never", hook="Skip"), job("cleanup", hook="PostDelete")

    def ran(addon):
        operators.ran.clear()
        bed.up(waves=addon)
        return [name.partition("-")[0] for name in operators.ran]

    assert ran(addon := bed.folder("a", *jobs)) == ["first", "b", "a", "last"]
    assert ran(addon | {"timeout": "2m"}) == []
    assert ran(bed.folder("a", *jobs, config_map("new"))) == ["first", "last"]
    left = bed.client.items("/apis/batch/v1/namespaces/waves/jobs")
    assert {each["metadata"]["name"] for each in left} == {"a", "b", "first"}


def test_a_job_is_made_anew_for_a_new_image_but_not_for_a_mistake(bed, operators):
    with pytest.raises(Failure, match="Job jobs/migrate: Failed: failing"):
        bed.up(jobs=bed.folder("a", job("migrate", "failing")))
    for image in ("v1", "v2"):
        bed.up(jobs=bed.folder("a", job("migrate", image)))
    with pytest.raises(Failure, match="Required value"):
        bed.up(jobs=bed.folder("a", job("migrate", "")))
    pod = bed.live(job("migrate"), "jobs")["spec"]["template"]["spec"]
    assert pod["containers"][0]["image"] == "v2"


@pytest.mark.parametrize(
    ("wrong", "said"),
    [
        (config_map("a") | {"dta": {}}, "ConfigMap wrong/a: .*dta"),
        (config_map("A_b"), "ConfigMap wrong/A_b: .*lowercase"),
        (job("a") | {"apiVersion": "batch/v1beta1"}, "no such kind in batch/v1beta1"),
        (custom("a", "Databse"), "Databse a: the cluster knows no such kind in db.example/v1"),
        (config_map("a", "nowhere"), 'namespaces "nowhere" not found'),
    ],
)
def test_what_cannot_pass_does_not_wait_for_the_timeout(bed, wrong, said):
    with pytest.raises(Failure, match=said) as failure:
        bed.up(wrong=bed.folder("a", wrong, config_map("fine")))
    assert "not ready after" not in str(failure.value)
    assert bed.live(config_map("fine"), "wrong")


def test_a_manual_approval_is_named_with_a_command_that_works(bed, operators):
    addon = bed.folder("a", subscription("careful", installPlanApproval="Manual"))
    with pytest.raises(Failure, match="waits for a manual approval") as failure:
        bed.up(manual=addon)
    bed.plane.oc(*shlex.split(re.findall(r"okd-infra oc (.*)", str(failure.value))[0]))
    bed.up(manual=addon)


def test_a_reverted_edit_is_applied_after_a_failure(bed):
    bed.up(back=bed.folder("a", config_map("a", v="1"), config_map("b")))
    with pytest.raises(Failure):
        bed.up(back=bed.folder("a", config_map("a", v="2"), config_map("b") | {"dta": {}}))
    bed.up(back=bed.folder("a", config_map("a", v="1"), config_map("b")))
    assert bed.live(config_map("a"), "back")["data"] == {"v": "1"}


def test_files_as_people_save_them(bed):
    bed.api.create(config_map("exported", "default", smile="\N{GRINNING FACE}"))
    export = bed.plane.oc(
        "get", "configmap,namespace", "-A", "--field-selector=metadata.name=exported", "-o=yaml"
    )
    bed.api.delete("ConfigMap", "exported", "default")
    spec = pod_template("twice") | {"replicas": 0}
    spec["template"]["spec"]["containers"][0]["env"] = [{"name": "A", "value": v} for v in "12"]
    files = {
        "export.yaml": export.stdout.replace("\n", "\r\n").encode("utf-16"),
        'a, "b".JSON': json.dumps(config_map("tabs", delete="\x7f"), indent="\t"),
        ".hidden.yml": yaml.safe_dump(config_map("hidden")),
        "._export.yaml": b"\0\5\x16\7\xff",
        "values.yaml": "replicas: 2",
        "large.yaml": yaml.safe_dump_all(config_map(f"large-{n}", a="x" * 800_000) for n in "1234"),
    }
    twice = resource("Deployment", "twice", spec=spec)
    bed.up(saved=bed.folder("a", twice, files=files))
    assert bed.live(config_map("exported", "default"))["data"] == {"smile": "\N{GRINNING FACE}"}
    assert all(bed.live(config_map(name), "saved") for name in ("tabs", "hidden", "large-4"))
    assert bed.live(twice, "saved")


def test_a_key_with_no_value_is_taken_as_oc_takes_it(bed, operators):
    empty = subscription("empty", config=None, channel=None), config_map("empty", a=None)
    empty[1]["metadata"] |= {"labels": None, "annotations": None}
    for colour in ("red", "blue"):
        bed.up(empty=bed.folder("a", *empty, config_map("other", colour=colour)))
    assert bed.live(empty[0], "empty")["spec"].get("config") is None


def test_a_generator_takes_a_binary_file_and_a_secret(bed):
    store, bed.secrets["db"] = bytes(range(256)), PASSWORD
    generator = {"name": "s", "files": ["k=store.jks"], "literals": ["pw=${secret:db}"]}
    files = kustomization(secretGenerator=[generator]) | {"store.jks": store}
    bed.up(generated=bed.folder("a", files=files))
    [secret] = bed.api.list("Secret", "generated")
    data = {key: base64.b64decode(value) for key, value in secret["data"].items()}
    assert data == {"k": store, "pw": PASSWORD.encode()}


def test_kustomize_finds_its_charts_and_its_git_bases(bed, web, tmp_path):
    bed.folder("base", config_map("from-git"), files=kustomization(resources=["0000.yaml"]))
    author = "-c user.name=a -c user.email=a@example.org"
    script = f"git init -q && git add . && git {author} commit -qm a"
    subprocess.run(script, shell=True, cwd=bed.directory / "base", check=True)
    remote, chart = f"file://{bed.directory}/base", bed.chart("echo", template=ECHO)["chart"]
    entry = {"apiVersion": "v2", "name": "echo", "version": "1.0.0", "urls": [chart]}
    web.files["/index.yaml"] = json.dumps(
        {"apiVersion": "v1", "entries": {"echo": [entry]}}
    ).encode()
    inflated = {"name": "echo", "repo": web.url, "version": "1.0.0", "valuesInline": {"path": "/"}}
    files = kustomization(resources=[remote], helmCharts=[inflated])
    bed.up(built=bed.folder("a", files=files))
    assert bed.live(config_map("from-git"), "built")
    assert echoed(bed, "built") == {"path": "/"}


def test_a_chart_in_a_folder_knows_the_clusters_kinds(bed):
    knows = '{{ .Capabilities.APIVersions.Has "db.example/v1/Database" | quote }}'
    files = {
        "Chart.yaml": "{apiVersion: v2, name: own, version: 1.0.0}",
        "templates/a.yaml": "---\n" + ECHO.replace("{{ toJson .Values | quote }}", knows),
        "templates/test.yaml": yaml.safe_dump(
            resource("ConfigMap", "test", metadata={"annotations": {"helm.sh/hook": "test"}})
        ),
    }
    bed.up(local=bed.folder("a", files=files))
    assert echoed(bed, "local") is True
    assert not bed.live(config_map("test"), "local")


@pytest.mark.parametrize("more", ["", "password: ${secret:db}"])
def test_helm_reads_its_values_file(bed, more):
    bed.secrets["db"], name = PASSWORD, f"values{len(more)}"
    lines = "ports: [22:22]", "matchType: =", "2026-01-02: a", "enabled: no", "none: null", more
    (bed.directory / "values.yaml").write_text("\n".join(lines))
    addon = bed.chart("echo", template=ECHO)
    bed.up(**{name: addon | {"values": "values.yaml"}})
    expected = {"ports": ["22:22"], "matchType": "=", "2026-01-02": "a", "enabled": False}
    assert echoed(bed, name) == expected | {"none": None} | ({"password": PASSWORD} if more else {})
    bed.up(**{name: addon})
    assert echoed(bed, name) == {}


def test_a_refused_secret_is_not_repeated(bed):
    bed.secrets["db"] = PASSWORD
    wrong = resource("ConfigMap", "a", metadata={"labels": {"a": "${secret:db}"}})
    with pytest.raises(Failure, match=r"\[secret\]") as failure:
        bed.up(leak=bed.folder("a", wrong))
    assert "$lines" not in str(failure.value)
