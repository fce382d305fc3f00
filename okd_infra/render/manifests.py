"""The installer's openshift/ folder: our manifests and the user's, one object in each file."""

import re

from okd_infra.config.manifest_objects import Identity, Manifest
from okd_infra.config.manifests import objects
from okd_infra.plan import Plan
from okd_infra.plan.manifest_rules import INSTALLERS_OWN, MACHINE_CONFIGS
from okd_infra.render import node_servers
from okd_infra.render.files import as_yaml


def texts(plan: Plan) -> dict[str, str]:
    """The contents of the folder's files, by name."""
    given: dict[Identity, Manifest] = {}
    for item in objects(plan.manifests):
        given.setdefault(item.identity, item)
    kept = {
        name: text
        for name, text in ours(plan).items()
        if Identity(MACHINE_CONFIGS, "MachineConfig", name.removesuffix(".yaml")) not in given
    }
    return kept | {_name(number, item): item.text for number, item in enumerate(given.values(), 1)}


def ours(plan: Plan) -> dict[str, str]:
    """Our own manifests, by file name. The user's may replace them."""
    configs = (node_servers.time_config(plan, role) for role in node_servers.ROLES)
    return {f"{config['metadata']['name']}.yaml": as_yaml(config) for config in configs}


def _name(number: int, item: Manifest) -> str:
    """A manifest's file name. The bootstrap node creates all manifests in the order of their names.

    The installer's files are in the same folder, so a file gets one of their names only if it must
    replace that file. assisted-service refuses a name with a space.
    """
    origin = re.sub(r"[^A-Za-z0-9_-]+", "-", item.file.rpartition(".")[0])[:80]
    return INSTALLERS_OWN.get(item.identity, f"00-extra-{number:05}-{origin}.yaml")
