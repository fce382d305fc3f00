"""Merges each setting into the cluster's object for it. What others have put there stays.

A setting is a set of items, such as keys or certificates. An edit adds the wanted items, and
removes those that are ours and no longer wanted.
"""

from __future__ import annotations

import base64
import json
import re
import ssl
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from .. import authorized_keys, protocol
from ..boot import public_roots
from ..cluster import kube, node_keys
from .pools import KEYS, Trace

BOOTSTRAP = "cluster-bootstrap"  # the field manager of the objects that the install has created
_OF_CONFIG = "/api/v1/namespaces/openshift-config"
_PROXY = f"{kube.CONFIG}/proxies/cluster"
_PEM = re.compile(r"-----BEGIN CERTIFICATE-----(.*?)-----END CERTIFICATE-----\n?", re.DOTALL)


@dataclass
class Edit:
    """The differences of one part, and the writes that remove them."""

    lines: list[str] = field(default_factory=list)  # never with a secret
    writes: list[Callable[[], object]] = field(default_factory=list)
    disruption: str = ""


class Part(ABC):
    def __init__(self, api: kube.Api, request: protocol.NodeSettings, wanted: Any) -> None:
        self._api, self._request, self._wanted = api, request, wanted

    @abstractmethod
    def items(self) -> set[str]:
        """The wanted items, by the names that the ledger stores."""

    @abstractmethod
    def installed(self, install_config: Any) -> set[str]:
        """The items that the install has written."""

    @abstractmethod
    def edit(self, gone: Collection[str]) -> Edit:
        """Compares the cluster with the wanted items, and with those that must be `gone`."""

    @abstractmethod
    def traces(self, gone: Collection[str]) -> Iterator[Trace]:
        """The texts that show whether the nodes' configuration has this edit."""

    def warnings(self, gone: Collection[str]) -> Iterator[str]:
        """Says where objects of others defeat this setting."""
        yield from ()

    def _patch(self, path: str, live: Any, change: dict[str, Any]) -> Callable[[], object]:
        # The resourceVersion keeps this from overwriting a concurrent edit.
        metadata = {"resourceVersion": live["metadata"]["resourceVersion"]}
        return partial(self._api.patch, path, {"metadata": metadata, **change})

    def _create(self, collection: str, name: str, **body: Any) -> Callable[[], object]:
        return partial(self._api.call, "POST", collection, {"metadata": {"name": name}, **body})


class SshKeys(Part):
    def items(self) -> set[str]:
        return set(map(_bare_key, self._wanted))

    def installed(self, install_config: Any) -> set[str]:
        # The first is the install's sshPrivateKey, which only a key rotation may remove.
        return set(map(_bare_key, install_config.get("sshKey", "").strip().splitlines()[1:]))

    def revoked(self, gone: Collection[str]) -> list[str]:
        return sorted(set(gone) - self.items() - {_bare_key(self._request["own_key"])})

    def edit(self, gone: Collection[str]) -> Edit:
        edit, gone = Edit(), self.revoked(gone)
        for name, role in node_keys.INSTALLER_CONFIGS.items():
            live = self._api.find(f"{kube.MACHINE_CONFIGS}/{name}")
            before = node_keys.keys_in(live) if live else ""
            text = authorized_keys.without_keys(before, gone)
            for key in self._wanted if live else [self._request["own_key"], *self._wanted]:
                text = authorized_keys.with_key(text, key, ())
            for verb, one, other in (("lacks", text, before), ("still has", before, text)):
                lines = (line for line in one.splitlines() if line not in other.splitlines())
                edit.lines += [f"MachineConfig {name} {verb} {_key_title(line)}" for line in lines]
            if text != before:
                write = partial(node_keys.write, self._api, name, role, live, text.splitlines())
                edit.writes.append(write)
        return edit

    def traces(self, gone: Collection[str]) -> Iterator[Trace]:
        yield from (Trace(KEYS, key, True) for key in self.items())
        yield from (Trace(KEYS, key, False) for key in self.revoked(gone))

    def warnings(self, gone: Collection[str]) -> Iterator[str]:
        for name in node_keys.other_grants(self._api, self.revoked(gone)):
            yield (
                f"the MachineConfig {name} still authorizes a key that has left cluster.sshKeys; "
                "remove the key there too"
            )


class PullSecret(Part):
    _PATH, _KEY = f"{_OF_CONFIG}/secrets/pull-secret", ".dockerconfigjson"
    _ON_NODE = "/var/lib/kubelet/config.json"

    def items(self) -> set[str]:
        return _real_logins(self._wanted)

    def installed(self, install_config: Any) -> set[str]:
        """The cluster's copy of the install config has no logins, but the Secret may tell."""
        live = self._api.find(self._PATH)
        is_untouched = live and managers_of(live, "data") == {BOOTSTRAP}
        return _real_logins(self._content(live)["auths"]) if is_untouched else set()

    def edit(self, gone: Collection[str]) -> Edit:
        content = self._content(live := self._api.find(self._PATH))
        before, real = content["auths"], self.items()
        kept = {registry: login for registry, login in before.items() if registry not in gone}
        logins = self._wanted | kept | {registry: self._wanted[registry] for registry in real}
        edit = Edit()
        for registry in sorted(real.union(gone)):
            if before.get(registry) != logins.get(registry):
                verb = "lacks our" if registry in real else "still has the"
                edit.lines.append(f"Secret pull-secret {verb} login for {registry}")
        if logins != before:
            encoded = base64.b64encode(json.dumps(content | {"auths": logins}).encode()).decode()
            body = {"type": "kubernetes.io/dockerconfigjson", "data": {self._KEY: encoded}}
            create = self._create(f"{_OF_CONFIG}/secrets", "pull-secret", **body)
            edit.writes.append(self._patch(self._PATH, live, body) if live else create)
        return edit

    def traces(self, gone: Collection[str]) -> Iterator[Trace]:
        for registry in self.items():
            yield Trace(self._ON_NODE, self._wanted[registry]["auth"], True)
        for registry in set(gone) - self._wanted.keys():
            yield Trace(self._ON_NODE, f'"{registry}"', False)

    def _content(self, live: Any) -> dict[str, Any]:
        stored = json.loads(base64.b64decode(live["data"][self._KEY])) if live else {}
        return {"auths": {}, **stored}


class TrustBundle(Part):
    _NAME, _KEY = "user-ca-bundle", "ca-bundle.crt"
    _PATH = f"{_OF_CONFIG}/configmaps/{_NAME}"
    _ON_NODE = "/etc/pki/ca-trust/source/anchors/openshift-config-user-ca-bundle.crt"

    def items(self) -> set[str]:
        return set(_certificates(self._wanted["pem"]))

    def installed(self, install_config: Any) -> set[str]:
        # An agent install has added public CAs, which no setting names.
        given = _certificates(install_config.get("additionalTrustBundle", ""))
        return given.keys() - _certificates(public_roots.joined_with("")).keys()

    def merged(self, gone: Collection[str]) -> str:
        """The certificates that the nodes will trust, without the comments between them."""
        text = self._merged(self._text(self._api.find(self._PATH)), gone)
        return "".join(_certificates(text).values())

    def edit(self, gone: Collection[str]) -> Edit:
        live, proxy = self._api.find(self._PATH), self._api.get(_PROXY)
        text = self._merged(before := self._text(live), gone)
        old, new = _certificates(before), _certificates(text)
        edit = Edit()
        for verb, one, other in (("lacks", new, old), ("still has", old, new)):
            names = (_subject(pem) for item, pem in one.items() if item not in other)
            edit.lines += [f"ConfigMap {self._NAME} {verb} {name}" for name in names]
        if edit.lines:
            data = {self._KEY: text if new else ""}  # the operator refuses a bundle of comments
            create = self._create(f"{_OF_CONFIG}/configmaps", self._NAME, data=data)
            edit.writes.append(self._patch(self._PATH, live, {"data": data}) if live else create)
        # The network operator is degraded while the Proxy names a bundle without a certificate.
        if self._wanted["is_for_pods"] and not _trusted_ca(proxy):
            edit.lines.append(f"Proxy cluster does not give {self._NAME} to pods")
            edit.writes.append(self._name_in(proxy, self._NAME))
        elif old and not new and _trusted_ca(proxy) == self._NAME:
            edit.writes.insert(0, self._name_in(proxy, ""))
        return edit

    def traces(self, gone: Collection[str]) -> Iterator[Trace]:
        yield from (Trace(self._ON_NODE, item, True) for item in self.items())
        yield from (Trace(self._ON_NODE, item, False) for item in gone)

    def warnings(self, gone: Collection[str]) -> Iterator[str]:
        name = _trusted_ca(self._api.get(_PROXY))
        if self._wanted["is_for_pods"] and name != self._NAME:
            yield (
                f"pods trust the ConfigMap {name}, which the Proxy names, and not "
                "cluster.trustBundle; add the certificates there too"
            )

    def _merged(self, text: str, gone: Collection[str]) -> str:
        text = _PEM.sub(lambda found: "" if _item_of(found[0]) in gone else found[0], text)
        present = _certificates(text)
        new = [pem for i, pem in _certificates(self._wanted["pem"]).items() if i not in present]
        return "".join(f"{each.strip()}\n" for each in (text, *new) if each.strip())

    def _text(self, live: Any) -> str:
        return str((live or {}).get("data", {}).get(self._KEY, ""))

    def _name_in(self, proxy: Any, name: str) -> Callable[[], object]:
        return self._patch(_PROXY, proxy, {"spec": {"trustedCA": {"name": name}}})


class Mirrors(Part):
    _SETS, _NAME = f"{kube.CONFIG}/imagedigestmirrorsets", "image-digest-mirror"  # the installer's
    _ON_NODE = "/etc/containers/registries.conf"

    def items(self) -> set[str]:
        return set(_pairs(self._entries()))

    def installed(self, install_config: Any) -> set[str]:
        return set(_pairs(install_config.get("imageDigestSources") or []))

    def added_hosts(self) -> set[str]:
        live = _pairs(self._live()[1])
        return {mirror_host(pair) for pair in self.items() if pair not in live}

    def edit(self, gone: Collection[str]) -> Edit:
        live, before = self._live()
        entries = self._merged(before, gone)
        old, new = _pairs(before), _pairs(entries)
        edit = Edit(disruption="drain" if set(old) - set(new) else "")
        title = f"ImageDigestMirrorSet {self._NAME}"
        for verb, one, other in (("lacks", new, old), ("still has", old, new)):
            edit.lines += [
                f"{title} {verb} the mirror at {mirror_host(pair)} of {pair.split()[0]}"
                for pair in one
                if pair not in other
            ]
        if not edit.lines and self._in_our_order(old) != self._in_our_order(new):
            edit.lines.append(f"{title} has our mirrors in another order")
        if edit.lines:
            spec = {"imageDigestMirrors": entries}
            kind = {"apiVersion": "config.openshift.io/v1", "kind": "ImageDigestMirrorSet"}
            create = self._create(self._SETS, self._NAME, spec=spec, **kind)
            path = f"{self._SETS}/{self._NAME}"
            edit.writes.append(self._patch(path, live, {"spec": spec}) if live else create)
        return edit

    def traces(self, gone: Collection[str]) -> Iterator[Trace]:
        # The operator leaves out a mirror that only repeats its source.
        wanted = {mirror for source, mirror in map(str.split, self.items()) if mirror != source}
        yield from (Trace(self._ON_NODE, f'"{mirror}"', True) for mirror in wanted)
        for mirror in {pair.split()[1] for pair in gone} - wanted:
            yield Trace(self._ON_NODE, f'"{mirror}"', False)

    def _entries(self) -> list[Any]:
        return [{"source": source, "mirrors": names} for source, names in self._wanted.items()]

    def _live(self) -> tuple[Any, list[Any]]:
        live = self._api.find(f"{self._SETS}/{self._NAME}")
        return live, (live or {}).get("spec", {}).get("imageDigestMirrors") or []

    def _merged(self, before: list[Any], gone: Collection[str]) -> list[Any]:
        """Ours go into the first entry of their source, ahead of the mirrors of others."""
        entries, unplaced, ours = [], dict(self._wanted), self.items().union(gone)
        for entry in before:
            source, old = entry["source"], entry.get("mirrors") or []
            others = [mirror for mirror in old if f"{source} {mirror}" not in ours]
            if (names := [*unplaced.pop(source, ()), *others]) or not old:
                entries.append(entry | {"mirrors": names} if names else entry)
        return entries + [entry for entry in self._entries() if entry["source"] in unplaced]

    def _in_our_order(self, pairs: list[str]) -> list[str]:
        ours = self.items()
        return sorted((pair for pair in pairs if pair in ours), key=lambda pair: pair.split()[0])


class Proxy(Part):
    """Its items are the names of the two URL fields, and `,ENTRY` for each entry of noProxy."""

    _VARIABLES = (("httpProxy", "HTTP_PROXY"), ("httpsProxy", "HTTPS_PROXY"))
    _ON_NODE = "/etc/mco/proxy.env"

    def items(self) -> set[str]:
        return self._items_of(self._wanted)

    def installed(self, install_config: Any) -> set[str]:
        # The agent installer has added the cluster's own networks, which no setting names.
        networks = install_config["networking"]
        own = [*networks["serviceNetwork"], *(each["cidr"] for each in networks["clusterNetwork"])]
        return self._items_of(install_config.get("proxy") or {}) - {f",{cidr}" for cidr in own}

    def edit(self, gone: Collection[str]) -> Edit:
        spec = (live := self._api.get(_PROXY))["spec"]
        edit, change = Edit(disruption="reboot"), {}
        for name, _ in self._VARIABLES:
            url = self._wanted.get(name)
            if (url or name in gone) and url != (spec.get(name) or None):
                change[name] = url
                edit.lines.append(f"Proxy cluster {'lacks' if url else 'still has'} our {name}")
        old, wanted = _exceptions(spec), _exceptions(self._wanted)
        new = [entry for entry in dict.fromkeys(old + wanted) if f",{entry}" not in gone]
        if "*" in new:  # valid only by itself
            new = wanted
        for verb, one, other in (("lacks", new, old), ("still has", old, new)):
            if entries := [entry for entry in one if entry not in other]:
                change["noProxy"] = ",".join(new) or None
                edit.lines.append(f"Proxy cluster {verb} {', '.join(entries)} in noProxy")
        if change:
            edit.writes.append(self._patch(_PROXY, live, {"spec": change}))
        return edit

    def traces(self, gone: Collection[str]) -> Iterator[Trace]:
        for name, variable in self._VARIABLES:
            if url := self._wanted.get(name):
                yield Trace(self._ON_NODE, f"{variable}={url}\n", True)
            elif name in gone:
                yield Trace(self._ON_NODE, f"{variable}=", False)
        yield from (Trace(self._ON_NODE, entry, True) for entry in _exceptions(self._wanted))

    def _items_of(self, spec: dict[str, str]) -> set[str]:
        urls = {name for name, _ in self._VARIABLES if spec.get(name)}
        return urls | {f",{entry}" for entry in _exceptions(spec)}


def managers_of(live: Any, section: str) -> set[str]:
    """The field managers that have written to a top-level section of an object."""
    entries = live["metadata"].get("managedFields") or []
    return {entry["manager"] for entry in entries if f"f:{section}" in entry.get("fieldsV1", {})}


def mirror_host(pair: str) -> str:
    return pair.split()[1].partition("/")[0]


def _bare_key(line: str) -> str:
    return " ".join(line.split()[:2])


def _key_title(line: str) -> str:
    """Names a key by the end of its data, and by its comment."""
    return "the key " + re.sub(r"^.*?AAAA\S*(\S{8})", r"...\1", line)


def _real_logins(logins: dict[str, Any]) -> set[str]:
    unreal = protocol.EMPTY_LOGIN, protocol.MADE_UP_LOGIN
    return {registry for registry, login in logins.items() if login.get("auth") not in unreal}


def _certificates(bundle: str) -> dict[str, str]:
    return {_item_of(found[0]): found[0] for found in _PEM.finditer(bundle)}


def _item_of(pem: str) -> str:
    """Names a certificate by its last full line of 64 characters, which is in its signature."""
    body = "".join(pem.split("-----")[2].split())
    end = len(body) // 64 * 64
    return body[end - 64 : end]


def _subject(pem: str) -> str:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(cadata=pem)
    names = map(public_roots.common_name, context.get_ca_certs())
    return next((f"the CA {name}" for name in names), "a server's certificate")


def _trusted_ca(proxy: Any) -> str:
    return str(proxy["spec"].get("trustedCA", {}).get("name", ""))


def _pairs(entries: list[Any]) -> list[str]:
    return [f"{each['source']} {name}" for each in entries for name in each.get("mirrors") or ()]


def _exceptions(spec: dict[str, str]) -> list[str]:
    return [entry.strip() for entry in spec.get("noProxy", "").split(",") if entry.strip()]
