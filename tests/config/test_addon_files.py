"""What `check` reads of an add-on's folder, and what it names."""

import json

import pytest
import yaml

from okd_infra.config.stackfile import Document, read_stack_file
from okd_infra.errors import ConfigError
from okd_infra.plan.load import load
from tests.stacks import settings

ONE = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n"
K = "a/kustomization.yaml"


def checked(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return load(Document("stack", settings("addons.a.manifests: a"), folders=(folder,)))


def test_only_the_files_that_kustomize_reads_are_sent(tmp_path):
    plugin = {"apiVersion": "builtin", "kind": "PatchTransformer", "path": "by-plugin.yaml"}
    kustomization = {
        "Resources": ["../base", "https://example.org/a.yaml", "github.com/a/b?ref=c"],
        "patches": [{"path": "patch.yaml"}, {"patch": "- path: /unread.yaml"}],
        "patchesStrategicMerge": [ONE],
        "configMapGenerator": [{"name": "a", "files": ["k=.file"], "envs": ["env"]}],
        "transformers": ["plugin.yaml", yaml.safe_dump(plugin | {"path": "inline.yaml"})],
        "helmCharts": [
            {"name": "own", "valuesFile": "values.yaml"},
            {
                "name": "b",
                "repo": "oci://b",
                "valuesInline": {"path": "/", "files": ["unread.yaml"]},
            },
        ],
    }
    others = "patch.yaml .file env by-plugin.yaml inline.yaml values.yaml charts/own/.helmignore"
    read = {f"a/{name}": "" for name in others.split()}
    read |= {K: kustomization, "a/plugin.yaml": plugin}
    read |= {"base/Kustomization": {"resources": ["a.yaml"]}, "base/a.yaml": ONE}
    folder = checked(tmp_path, read | {"a/unread.yaml": "", "base/key": ""}).plan.addon_folders["a"]
    assert (set(folder.files), folder.kustomization) == (set(read), "a")


def test_manifests_are_read_without_libyaml(tmp_path, monkeypatch):
    monkeypatch.delattr(yaml, "CSafeLoader", raising=False)
    folder = checked(tmp_path, {"a/no-libyaml.yaml": ONE}).plan.addon_folders["a"]
    assert [each.identity.name for each in folder.objects] == ["a"]


def test_a_base_behind_a_link_finds_its_own_neighbours(tmp_path):
    (tmp_path / "linked").symlink_to("far/base")
    files = {K: {"resources": ["../linked"]}, "far/base/kustomization.yaml": {"bases": ["../b"]}}
    files |= {"far/b/kustomization.yaml": {"resources": ["a.yaml"]}, "far/b/a.yaml": ONE}
    assert checked(tmp_path, files).plan.addon_folders["a"].files["b/a.yaml"] == ONE


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"a/a.yaml": ONE + ONE}, "is merged with the object before it"),
        (
            {K: {"resources": ["a.yaml"]}, "a/a.yaml": ONE + ONE},
            "is merged with the object before it",
        ),
        ({"a/a.yaml": ONE.replace("name", "nmae")}, "has no name"),
        ({"a/a.yaml": ONE + "data: {port: 80}"}, "a number or a boolean for port"),
        ({"a/a.yaml": ONE, "a/b.yaml": ONE.replace("kind", "knid")}, "b.yaml is not a Kubernetes"),
        ({"a/a.yaml": "[" * 100_000}, "not valid YAML"),
        ({"a/a.yaml": "a: &a [*a]"}, "not valid YAML"),
        ({"a/base/kustomization.yaml": "{}"}, "base is a kustomization or a chart"),
        ({"a/README.md": ""}, "holds no manifest"),
        ({K: {"resources": ["gone.yaml"]}}, "lists gone.yaml, which does not exist"),
        ({K: {"resources": ["../a.yaml"]}, "a.yaml": ONE}, "no file outside its folder"),
        ({K: {"resources": ["/"]}}, "an absolute path"),
        ({K: {"resources": [".."]}}, "a folder with no kustomization.yaml"),
        ({K: {"resources": ["."]}}, "in turn lists that file"),
        ({K: {"helmCharts": [{"name": "gone"}]}}, "not a chart's folder"),
        ({K: "resources: [a"}, "kustomization.yaml is not valid YAML"),
    ],
)
def test_a_mistake_is_named(tmp_path, files, said):
    with pytest.raises(ConfigError, match=f"addons.a.manifests: .*{said}"):
        checked(tmp_path, files)


def test_no_file_is_skipped_silently(tmp_path):
    files = {"a.yaml": ONE, "b.yaml": ONE + "data: {}", "values.yaml": "a: 1", "c.jsonnet": ""}
    files |= {"chart/Chart.yaml": "", "own.yaml": "# +argocd:skip-file-rendering\n{{ a }}: ["}
    warnings = checked(tmp_path, {f"a/{name}": text for name, text in files.items()}).warnings
    named = sorted(warning.message.split()[0].rstrip(":") for warning in warnings)
    assert named == ["a.yaml", "c.jsonnet", "chart", "values.yaml"]


def test_values_in_the_stack_file_are_what_helm_makes_of_the_same_lines(tmp_path):
    config = {f"okd-infra:{key}": value for key, value in settings().items()}
    values = "{enabled: no, list: [On], country: 'no', ports: [22:22], matchType: =}"
    addons = f"  okd-infra:addons: {{a: {{chart: 'oci://a/b', version: '1', values: {values}}}}}\n"
    (file := tmp_path / "Pulumi.lab.yaml").write_text(yaml.safe_dump({"config": config}) + addons)
    assert load(read_stack_file(file)).plan.addon_values["a"] == {
        "enabled": False,
        "list": [True],
        "country": "no",
        "ports": ["22:22"],
        "matchType": "=",
    }


@pytest.mark.parametrize("more", [{}, {K: {"resources": ["a.yaml"]}}, {"a/Chart.yaml": ""}])
def test_a_folder_past_the_limit_is_refused(tmp_path, more):
    with pytest.raises(ConfigError, match="limit of 16 MiB"):
        checked(tmp_path, {"a/a.yaml": ONE + "#" * 16 * 1024**2} | more)


@pytest.mark.parametrize("dependencies", ["true", "5"])
def test_a_chart_whose_dependencies_are_no_list_is_left_to_helm(tmp_path, dependencies):
    files = {"a/Chart.yaml": f"name: a\ndependencies: {dependencies}\n"}
    assert checked(tmp_path, files).plan.addon_folders["a"].chart == "."
