"""`create manifests` and `create ignition-configs` (cmd/openshift-install/create.go)."""

import json

from . import assets, ignition


def _generate_manifests(store):
    schedulable = assets.has_no_workers(store.state["installConfig"])
    if schedulable:
        store.log(
            "warning",
            "Making control-plane schedulable by setting MastersSchedulable to true "
            "for Scheduler cluster settings",
        )
    return assets.manifests(store.state, schedulable)


def manifests(store, release):
    store.load_install_config(agent=False)
    store.state["manifests"] = _generate_manifests(store)
    store.write(store.state["manifests"])
    store.consume({"install-config.yaml": "Install Config"})
    folder = store.directory
    store.log("info", f"Manifests created in: {folder}/manifests and {folder}/openshift")


def ignition_configs(store, release):
    config = store.load_install_config(agent=False)
    state = store.state
    generated = state.get("manifests") or _generate_manifests(store)
    # A folder on disk replaces the generated one whole, so that deleting a manifest works.
    state["manifests"] = {
        path: text
        for path, text in generated.items()
        if not (store.directory / path).parent.exists()
    } | store.read_manifests("manifests", "openshift")

    files = assets.bootstrap_files(state, state["manifests"], release)
    host, authority = assets.config_server_host(config), state["tls"]["root-ca.crt"]
    documents = {
        "bootstrap.ign": ignition.config(files, assets.ssh_keys(config)),
        "master.ign": ignition.pointer(host, "master", authority),
        "worker.ign": ignition.pointer(host, "worker", authority),
        "metadata.json": {
            "clusterName": config["metadata"]["name"],
            "clusterID": state["clusterID"],
            "infraID": state["infraID"],
        },
    }
    store.write({name: json.dumps(document) for name, document in documents.items()})
    store.write(assets.credentials(state))
    store.consume(
        {
            "install-config.yaml": "Install Config",
            "manifests": "Common Manifests",
            "openshift": "Openshift Manifests",
        }
    )
    store.log("info", f"Ignition-Configs created in: {store.directory} and {store.directory}/auth")
