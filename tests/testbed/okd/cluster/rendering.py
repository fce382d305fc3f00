"""A pool's configuration, and what a change of it needs, after openshift/machine-config-operator.

Only the templates that depend on an administrator's objects are here.
"""

import base64
import hashlib
import json
import tomllib
from urllib.parse import quote, unquote

ROLE = "machineconfiguration.openshift.io/role"
PULL_SECRET = "/var/lib/kubelet/config.json"
CA_BUNDLE = "/etc/pki/ca-trust/source/anchors/openshift-config-user-ca-bundle.crt"
REGISTRIES = "/etc/containers/registries.conf"
PROXY = "/etc/mco/proxy.env"
_CRIO_RESTARTS_FOR_CA = 4, 15


def generated_files(cluster, proxy):
    """After templates/common/_base, and the container runtime config controller."""
    secret = cluster.find("Secret", "pull-secret", "openshift-config")["data"][".dockerconfigjson"]
    bundles = dict.fromkeys(["user-ca-bundle", proxy.get("trustedCA", {}).get("name")])
    return {
        PULL_SECRET: json.dumps(json.loads(base64.b64decode(secret)), separators=(",", ":")),
        CA_BUNDLE: "".join(bundle_in(cluster, name) for name in bundles),
        REGISTRIES: _registries(cluster.all("ImageDigestMirrorSet")),
        PROXY: _proxy_variables(proxy, cluster.assets.zone),
    }


def bundle_in(cluster, name):
    found = cluster.find("ConfigMap", name, "openshift-config") or {}
    return found.get("data", {}).get("ca-bundle.crt", "")


def _registries(mirror_sets):
    by_source = {}
    for each in sorted(mirror_sets, key=lambda each: each["metadata"]["name"]):
        for entry in each["spec"].get("imageDigestMirrors", []):
            mirrors = [name for name in entry.get("mirrors", []) if name != entry["source"]]
            by_source.setdefault(entry["source"], {}).update(dict.fromkeys(mirrors))
    return "".join(
        f'[[registry]]\nlocation = "{source}"\n'
        + "".join(
            f'[[registry.mirror]]\nlocation = "{name}"\npull-from-mirror = "digest-only"\n'
            for name in mirrors
        )
        for source, mirrors in sorted(by_source.items())
        if mirrors
    )


def _proxy_variables(proxy, zone):
    """The network operator adds the cluster's own names to noProxy, and sorts them."""
    given = set(filter(None, proxy.get("noProxy", "").split(",")))
    own = {".cluster.local", ".svc", "127.0.0.1", "localhost", f"api-int.{zone}"}
    values = {"HTTP_PROXY": proxy.get("httpProxy"), "HTTPS_PROXY": proxy.get("httpsProxy")}
    if given or any(values.values()):
        values["NO_PROXY"] = "*" if given == {"*"} else ",".join(sorted(own | given))
    return "".join(f"{name}={value}\n" for name, value in values.items() if value)


def merged(files, configs):
    """After MergeMachineConfigs: in the order of their names, and a later file wins."""
    by_path = {
        path: {"path": path, "contents": {"source": f"data:,{quote(text)}"}}
        for path, text in files.items()
    }
    spec, users, lists = {"kernelArguments": [], "extensions": [], "fips": False}, {}, {}
    for item in sorted(configs, key=lambda item: item["metadata"]["name"]):
        part = item["spec"].get("config") or {}
        for section in ("storage", "systemd", "passwd", "kernelArguments"):
            for name, entries in part.get(section, {}).items():
                lists.setdefault(section, {}).setdefault(name, []).extend(entries or [])
        for name in ("kernelArguments", "extensions"):
            spec[name] += item["spec"].get(name) or []
        spec["fips"] |= item["spec"].get("fips", False)
    by_path |= {file["path"]: file for file in lists.setdefault("storage", {}).get("files", [])}
    for user in lists.setdefault("passwd", {}).get("users", []):
        known = users.setdefault(user["name"], {"sshAuthorizedKeys": []})
        keys = dict.fromkeys([*known["sshAuthorizedKeys"], *user.get("sshAuthorizedKeys", [])])
        known.update(user, sshAuthorizedKeys=list(keys))
    lists["storage"]["files"] = list(by_path.values())
    lists["passwd"]["users"] = list(users.values())
    return spec | {"config": {"ignition": {"version": "3.5.0"}, **lists}}


def name_of(pool, spec):
    text = json.dumps(spec, sort_keys=True).encode()
    return f"rendered-{pool}-{hashlib.sha256(text).hexdigest()[:32]}"


def objection(old, new):
    """After isConfigReconcilable in pkg/controller/common/reconcile.go."""

    def both(section, name):
        return [spec["config"].get(section, {}).get(name) or [] for spec in (old, new)]

    def differs(section, name):
        before, after = both(section, name)
        return before != after

    if differs("passwd", "groups"):
        return "ignition Passwd Groups section contains changes"
    for user in both("passwd", "users")[1] if differs("passwd", "users") else ():
        if user["name"] != "core":
            return "ignition passwd user section contains unsupported changes: non-core user"
        if not (user["sshAuthorizedKeys"] or "passwordHash" in user):
            return "user must be core and have 1 or more sshKeys"
        if user.keys() - {"name", "sshAuthorizedKeys", "passwordHash"}:
            return "SSH keys and password hash are not reconcilable"
    if old["config"].get("kernelArguments") != new["config"].get("kernelArguments"):
        return "ignition kargs section contains changes"
    for name in ("disks", "filesystems", "raid", "directories", "links"):
        if differs("storage", name) and (name != "links" or both("storage", name)[1]):
            return f"ignition {name} section contains changes"
    for file in both("storage", "files")[1]:
        if file.get("append"):
            return f"ignition file {file['path']} includes append"
    return "detected change to FIPS flag" if old["fips"] != new["fips"] else None


def disruption(old, new, release):
    """Returns "reboot", "drain" or None, after the daemon's update.go and drain.go."""
    before, after = _files(old), _files(new)
    changed = {path for path in before | after if before.get(path) != after.get(path)}
    quiet = {PULL_SECRET, REGISTRIES, "/etc/containers/policy.json"}
    if release >= _CRIO_RESTARTS_FOR_CA:
        quiet.add(CA_BUNDLE)
    systems = [
        (spec["kernelArguments"], spec["extensions"], spec["config"].get("systemd"))
        for spec in (old, new)
    ]
    if changed - quiet or systems[0] != systems[1]:
        return "reboot"
    lost = set(mirrors_in(text_of(old, REGISTRIES))) - set(mirrors_in(text_of(new, REGISTRIES)))
    return "drain" if lost else None


def mirrors_in(registries):
    """Each source with each of its mirrors, in the order in which they are tried."""
    entries = tomllib.loads(registries).get("registry", [])
    return [(e["location"], mirror["location"]) for e in entries for mirror in e.get("mirror", [])]


def keys_of(spec):
    return [key for user in spec["config"]["passwd"]["users"] for key in user["sshAuthorizedKeys"]]


def text_of(spec, path):
    """None if there is no such file."""
    if not (file := _files(spec).get(path)):
        return None
    form, _, text = file["contents"]["source"].partition(",")
    return base64.b64decode(text).decode() if form.endswith(";base64") else unquote(text)


def _files(spec):
    return {file["path"]: file for file in spec["config"]["storage"]["files"]}
