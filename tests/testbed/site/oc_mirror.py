"""oc-mirror v2, as far as names go: which manifests it puts where in a registry. No layers.

After its internal/pkg/release/local_stored_collector.go and additional/local_stored_collector.go.
"""

import yaml

from . import quay


def copy(config_file, folder, internet, target, registry):
    """Runs a configuration in `folder`. `target` is the `Internet` that serves `registry`."""
    wanted = yaml.safe_load(config_file.read_text())["mirror"]
    host, _, prefix = registry.partition("/")
    root = f"https://{host}/v2"
    target.publish(f"{root}/")

    def push(path, reference):
        name = "/".join(filter(None, [prefix, path]))
        quay.publish_image(target, name, path, tags=[reference], root=root)

    repository, _, digest = wanted["platform"]["release"].partition("@")
    assert _is_on_quay(internet, repository, digest), f"there is no release {digest}"
    push("openshift/release-images", digest)
    names = [each["catalog"] for each in wanted.get("operators", ())]
    for name in names + [each["name"] for each in wanted.get("additionalImages", ())]:
        repository, _, tag = name.rpartition(":")
        if repository.endswith(quay.OKDERATORS):
            assert _is_on_quay(internet, repository, tag), f"there is no catalog {name}"
        push(repository.partition("/")[2], tag)  # the source's host is dropped
    for chart in wanted.get("helm", {}).get("local", ()):
        assert (folder / chart["path"]).is_file(), f"failed to load {chart['path']}"


def _is_on_quay(internet, repository, reference):
    path = repository.removeprefix("quay.io/")
    return internet.page(f"{quay.ROOT}/{path}/manifests/{reference}").status == 200
