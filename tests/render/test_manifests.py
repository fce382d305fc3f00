"""Every object in the extra manifests reaches the cluster, or `check` says why it cannot."""

import json

import pytest
import yaml

from okd_infra.config.stackfile import Document
from okd_infra.plan import History
from okd_infra.plan.load import load
from okd_infra.render import installer
from okd_infra.render.credentials import Credentials
from tests.stacks import problems_of, settings

from .rehearsal import Inputs

ROLE = "machineconfiguration.openshift.io/role"


def namespace(name):
    return f"apiVersion: v1\nkind: Namespace\nmetadata:\n  name: {name}\n"


def flow(kind, metadata, rest="", version="v1"):
    return f"{{apiVersion: {version}, kind: {kind}, metadata: {{{metadata}}}, {rest}}}\n"


def machine_config(name, ignition="3.2.0", labels=f"{ROLE}: worker"):
    spec = f"spec: {{config: {{ignition: {{version: {ignition}}}}}}}"
    metadata = f"name: {name}, labels: {{{labels}}}"
    return flow("MachineConfig", metadata, spec, "machineconfiguration.openshift.io/v1")


def listed(*texts, kind="List"):
    return yaml.dump({"apiVersion": "v1", "kind": kind, "items": list(map(yaml.safe_load, texts))})


def as_json(text, **options):
    return json.dumps(yaml.safe_load(text), **options)


A, B = namespace("a"), namespace("b")


@pytest.fixture
def stack(tmp_path):
    def write(files, installer="upi"):
        for name, text in files.items():
            (path := tmp_path / "extra" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text if isinstance(text, bytes) else text.encode())
        values = settings({"cluster.manifests": "extra", "cluster.installer": installer})
        return Document("stack", values, folders=(tmp_path,))

    return write


@pytest.fixture(params=["upi", "agent"])
def install(request, stack):
    def objects(files):
        plan = load(stack(files, request.param)).plan
        inputs = Inputs(plan, Credentials.placeholders(plan))
        assert inputs.refusals() == []
        return inputs.objects()

    return objects


TWO_NAMESPACES = {
    "two documents": {"x.yaml": f"{A}---\n{B}"},
    "empty documents": {"x.yml": f"# mine\n---\n---\n{A}...\n--- # next\n{B}---\n# end\n"},
    "empty files": {"a.yaml": A, "b.yaml": B, "c.yaml": "", "d.yaml": "# later\n", "e.json": "\n"},
    "Windows": {"X.YAML": f"\ufeff{A}---\n{B}".replace("\n", "\r\n")},
    "a List": {"x.yaml": listed(A, B)},
    "Lists in a List": {"x.yaml": listed(listed(A), listed(), B)},
    "the API's list": {
        "x.yaml": listed("metadata: {name: a}", "metadata: {name: b}", kind="NamespaceList")
    },
    "an export": {"x.yaml": listed(f"{A}  resourceVersion: '7'\n", B)},
    "JSON with tabs": {"x.json": as_json(listed(A, B), indent="\t")},
    "JSON in a row": {"x.json": f"\ufeff{as_json(A)}\r\n{as_json(B)}"},
    "flow style": {"a.yaml": flow("Namespace", "name: a"), "b.yaml": B},
    "merges": {
        "x.yaml": "apiVersion: v1\nkind: List\nitems:\n"
        f"- &a {flow('Namespace', 'name: a')}- {{<<: *a, metadata: {{name: b}}}}\n"
    },
    "one said twice": {"x.yaml": f"{A}---\n{B}", "y.yaml": flow("Namespace", "name: 'a'")},
    "the installer's file names": {"cluster-config.yaml": A, "99-master-chrony.yaml": B},
    "names that splitting makes": {"x.yaml": f"{A}---\n{A}", "x-0.yaml": A, "x-1.yaml": B},
    "names with spaces": {"my file.yaml": A, "my  file.yaml": B, "é" * 120 + ".yaml": A},
}


@pytest.mark.parametrize("case", TWO_NAMESPACES)
def test_every_object_is_created_beside_the_installers_own(install, stack, case):
    objects = install(TWO_NAMESPACES[case])
    assert problems_of(stack({})) == []
    assert {name for kind, name in objects if kind == "Namespace"} == {"a", "b"}
    assert {("ConfigMap", "cluster-config-v1"), ("MachineConfig", "99-master-chrony")} < {*objects}


def test_the_first_boot_and_the_cluster_get_the_same_machine_configs(install):
    own_clock = machine_config("99-worker-chrony")
    objects = install(
        {
            "a.yaml": f"{machine_config('50-a')}---\n{machine_config('50-b')}",
            "b.yaml": listed(machine_config("50-c"), machine_config("50-a"), own_clock),
        }
    )
    assert {("MachineConfig", f"50-{letter}") for letter in "abc"} < {*objects}
    assert objects["MachineConfig", "99-worker-chrony"] == yaml.safe_load(own_clock)


@pytest.mark.parametrize("name", ["scheduler.yaml", "cluster-scheduler-02-config.yml"])
def test_an_object_that_the_installer_also_makes_is_the_users(install, name):
    spec = "spec: {profile: NoScoring}"
    objects = install({name: flow("Scheduler", "name: cluster", spec, "config.openshift.io/v1")})
    assert objects["Scheduler", "cluster"]["spec"] == {"profile": "NoScoring"}


def test_values_keep_their_spelling(stack):
    lines = ["a: 1e3", "b: '1e3'", "c: y", 'd: "y"', "e: 12:30", "f: 0644", "g: 2024-13-45", "h:"]
    script = "  i: |\n    one\n    ---\n    two\n"
    text = f"{A}spec:\n" + "".join(f"  {line}\n" for line in lines) + script
    emoji = {**yaml.safe_load(B), "spec": {"a": "1e3", "b": "\N{ROCKET}"}}
    plan = load(stack({"a.yaml": f"{text}---\n", "b.json": json.dumps(emoji)})).plan
    first, second = installer.files(plan, Credentials.placeholders(plan))[-2:]
    assert first.content == text
    assert second.content.endswith('"a": "1e3"\n  "b": "\\U0001F680"\n')


MAP = flow("ConfigMap", "name: m, namespace: a")
WIDGET = flow("Widget", "name: w", version="example.com/v1")
WIDGETS = flow(
    "CustomResourceDefinition",
    "name: widgets.example.com",
    "spec: {group: example.com, names: {kind: Widget}, scope: Cluster}",
    "apiextensions.k8s.io/v1",
)
BOMB = f"{A}x0: &x0 [a]\n" + "".join(f"x{n + 1}: &x{n + 1} [*x{n}, *x{n}]\n" for n in range(40))
# The text of x.yaml, the start of what is said, and the text once the fix has been followed.
MISTAKES = [
    (A + B, "x.yaml: Namespace b is merged with the object before it", f"{A}---\n{B}"),
    (listed(A) + listed(B), "x.yaml: List is merged with the object before it", listed(A, B)),
    (flow("Namespace", "generateName: a-"), "x.yaml: Namespace has no name", A),
    (flow("''", "name: a"), "x.yaml: a has an empty apiVersion or kind", A),
    (
        flow("Kustomization", "", version="kustomize.config.k8s.io/v1beta1"),
        "x.yaml: Kustomization is for kustomize",
        A,
    ),
    (
        flow("ConfigMap", "name: m"),
        "x.yaml: ConfigMap m has no namespace",
        flow("ConfigMap", "name: m, namespace: openshift-config"),
    ),
    (MAP, "x.yaml: ConfigMap m is in the namespace a, which nothing creates", f"{MAP}---\n{A}"),
    (
        f"{WIDGETS.replace('Cluster', 'Namespaced')}---\n{WIDGET}",
        "x.yaml: Widget w has no namespace",
        f"{WIDGETS.replace('Cluster', 'Namespaced')}---\n"
        + WIDGET.replace("name: w", "name: w, namespace: default"),
    ),
    (
        f"{A}  labels: {{watched: true}}\n",
        "x.yaml: Namespace a has a number or a boolean for watched",
        f'{A}  labels: {{watched: "true"}}\n',
    ),
    (
        f"{A}---\n{A}  labels: {{a: b}}\n",
        "x.yaml: Namespace a is defined differently in x.yaml",
        f"{A}  labels: {{a: b}}\n",
    ),
    (
        machine_config("m", "3.6.0"),
        "x.yaml: MachineConfig m has the Ignition version 3.6.0",
        machine_config("m", "3.4.0"),
    ),
    (
        machine_config("99-worker-ssh"),
        "x.yaml: MachineConfig 99-worker-ssh has the name of one of the agent installer's own",
        machine_config("98-worker-ssh"),
    ),
    (listed(A, "replicas: 3"), "x.yaml is not a Kubernetes manifest", listed(A)),
    ("[1]", "x.yaml is not a Kubernetes manifest", A),
    (f"{A}  labels: a: b\n", "x.yaml is not valid YAML or JSON at its line 5", A),
    (f"{A}spec: &loop [*loop]\n", "x.yaml is not valid YAML or JSON", A),
    (BOMB, "x.yaml has aliases that add over 2 MiB", A),
    (A.encode("utf-16"), "x.yaml is not UTF-8 text", A),
    (WIDGET, "warning: x.yaml: Widget w blocks the install", f"{WIDGET}---\n{WIDGETS}"),
    (
        machine_config("m", labels=""),
        "warning: x.yaml: MachineConfig m has no role",
        machine_config("m"),
    ),
    (
        flow("Proxy", "name: cluster", version="config.openshift.io/v1"),
        "warning: x.yaml: Proxy cluster replaces the installer's object",
        "",
    ),
]


@pytest.mark.parametrize(("text", "said", "fixed"), MISTAKES, ids=[row[1] for row in MISTAKES])
def test_what_cannot_be_applied_is_named(stack, text, said, fixed):
    (problem,) = problems_of(stack({"x.yaml": text}, "agent"))
    assert problem.key == "cluster.manifests"
    assert f"{'warning: ' * problem.is_warning}{problem.message}".startswith(said)
    assert problems_of(stack({"x.yaml": fixed}, "agent")) == []


def test_each_file_is_named_as_it_is_on_disk(stack):
    nameless = as_json(flow("Namespace", ""))
    problems = problems_of(stack({"a.json": nameless, "b.yml": nameless}))
    assert [problem.message.partition(":")[0] for problem in problems] == ["a.json", "b.yml"]


def test_what_is_not_read_earns_a_warning(stack, tmp_path):
    document = stack({"more/a.yaml": A, "b.bu": "variant: openshift", "notes/README.md": ""})
    assert [problem.message for problem in load(document).warnings] == [
        "b.bu is a Butane file, which is not read",
        "more is a subfolder, which is not read",
    ]
    (tmp_path / "extra/more/a.yaml").rename(tmp_path / "extra/a.yaml")
    assert problems_of(stack({"b.yaml": machine_config("b")})) == []


def test_an_installed_cluster_keeps_the_folder_that_it_was_installed_with(stack):
    files = {"a.yaml": f"{A}---\n{MAP.replace('name: m, ', '')}", "b.yaml": A + B}
    loaded = load(stack(files), History(is_installed=True))
    assert (loaded.plan.manifests, loaded.warnings) == (files, ())
    assert installer.files(loaded.plan, Credentials.placeholders(loaded.plan))
