"""Decides which of the nodes' settings to write, and writes them in a safe order."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Iterator
from functools import cached_property, partial
from typing import Any, TypeVar

import yaml

from ..cluster import kube
from ..host import notes
from ..host.system import digest, say
from ..protocol import (
    EVERY_POOL,
    MANIFESTS,
    MIRRORS,
    PROXY,
    PULL_SECRET,
    SERVERS,
    SSH_KEYS,
    TRUST_BUNDLE,
    NodeDifference,
    NodeManifest,
    NodeSettings,
    planned,
)
from . import ledger, objects, parts, pools, servers, trial

T = TypeVar("T")
_INSTALL_CONFIG = "/api/v1/namespaces/kube-system/configmaps/cluster-config-v1"
_RETRY_SECONDS = 120
_PARTS: dict[str, type[parts.Part]] = {
    SSH_KEYS: parts.SshKeys,
    PULL_SECRET: parts.PullSecret,
    TRUST_BUNDLE: parts.TrustBundle,
    MIRRORS: parts.Mirrors,
    PROXY: parts.Proxy,
    SERVERS: servers.Servers,
}
# Mirrors and proxies depend on these, so their new items come first, and their old ones go last.
_PREREQUISITES = PULL_SECRET, TRUST_BUNDLE


class Update:
    """One comparison of a request with the cluster, and the writes that follow from it."""

    def __init__(self, api: kube.Api, request: NodeSettings) -> None:
        self._api, self._request, self._manifests = api, request, request["manifests"]
        self._parts = {
            setting: kind(api, request, request["parts"][setting])
            for setting, kind in _PARTS.items()
            if setting in request["parts"]
        }
        stored = ledger.load(api)
        self.is_first = stored is None
        self._ledger = stored or self._ledger_of_install()
        self._was_rolling_out = self._ledger.is_rolling_out
        self.warnings: list[str] = []

    # What differs.

    def edited(self) -> tuple[list[str], list[str]]:
        """The parts and the objects that are not as the last finished run has applied them."""
        applied, known = self._ledger.applied, self._ledger.objects
        settings = [each for each in self._parts if applied.get(each) != self._digest(each)]
        old = {key: entry["digest"] for key, entry in known.items()}
        new = {key: digest(manifest["text"]) for key, manifest in self._manifests.items()}
        return settings, [key for key in old | new if old.get(key) != new.get(key)]

    def differences(self, settings: Collection[str], keys: Collection[str]) -> list[NodeDifference]:
        found = []
        for setting in settings:
            edit = self._parts[setting].edit(self._gone(setting))
            found += [
                NodeDifference(setting=setting, text=line, disruption=edit.disruption)
                for line in edit.lines
            ]
        for key, text in self._differing(keys):
            disruption = "reboot" if self._manifests[key]["pools"] else ""
            found.append(NodeDifference(setting=MANIFESTS, text=text, disruption=disruption))
        return found

    def unedited(self) -> tuple[list[str], list[str]]:
        settings, keys = self.edited()
        return (
            [setting for setting in self._parts if setting not in settings],
            [key for key in self._manifests if key not in keys],
        )

    def revoked_keys(self) -> list[str]:
        """The keys of the install that must leave the bootstrap node, if there still is one."""
        keys, lab = self._parts.get(SSH_KEYS), self._request["lab"]
        if not isinstance(keys, parts.SshKeys) or planned(lab) == lab["nodes"]:
            return []
        return keys.revoked(keys.installed(self._install_config))

    def _differing(self, keys: Collection[str]) -> Iterator[tuple[str, str]]:
        compared = {k: m for k, m in self._manifests.items() if k in keys and m["is_compared"]}
        found = objects.Objects(self._api, compared)
        return ((key, text) for key in found if (text := found.difference(key)))

    def _gone(self, setting: str) -> set[str]:
        return set(self._ledger.owned.get(setting, ())) - self._parts[setting].items()

    def _digest(self, setting: str) -> str:
        return digest(self._request["parts"][setting])

    @cached_property
    def _install_config(self) -> Any:
        return yaml.safe_load(self._api.get(_INSTALL_CONFIG)["data"]["install-config"])

    def _ledger_of_install(self) -> ledger.Ledger:
        """What the install has written is ours. The helper or the cluster tells what that was."""
        found = ledger.Ledger()
        is_as_installed = notes.read(notes.IS_AS_INSTALLED)
        for setting, part in self._parts.items():
            owned = part.items() if is_as_installed else part.installed(self._install_config)
            found.owned[setting] = sorted(owned)
            # The installer's inputs do not show the servers in a node's kernel arguments.
            if is_as_installed and setting != SERVERS:
                found.applied[setting] = self._digest(setting)
        differing = {} if is_as_installed else dict(self._differing(self._manifests))
        is_new_folder = not is_as_installed and MANIFESTS in (self._request["named"] or ())
        for key, manifest in self._manifests.items():
            if not (key in differing or is_new_folder):
                found.objects[key] = _entry(manifest, is_ours=True)
        return found

    # Writing.

    def apply_edits(self) -> None:
        settings, keys = self.edited()
        if self.is_first:  # what is already as wanted is only recorded
            for setting in settings:
                if not self.differences([setting], ()):
                    self._mark_as_applied(setting)
            settings, keys = self.edited()
        if not (settings or keys or self.is_first or self._was_rolling_out):
            return
        removed = [key for key in keys if key not in self._manifests]
        # One of our own objects comes back in the place of the manifest that replaced it.
        available = self._request["defaults"] | self._manifests
        wanted = {key: available[key] for key in keys if key in available}
        found = self._checked(settings, wanted)
        self._record_pending(settings, wanted, removed, found)
        self._roll_out(settings, found, removed)
        for setting in settings:
            self.warnings += self._parts[setting].warnings(self._gone(setting))
            self._mark_as_applied(setting)
        for key in keys:
            entry = self._ledger.objects.pop(key)
            if key in self._manifests:
                self._ledger.objects[key] = _entry(self._manifests[key], is_ours=entry["is_ours"])
        self._ledger.is_rolling_out = False
        self._save()

    def apply_servers_alone(self) -> None:
        """Leaves the ledger unwritten, so that the other differences keep waiting."""
        self._was_rolling_out = True  # nothing has recorded whether a run was interrupted
        self._stage({SERVERS: set()})
        self.warnings += self._parts[SERVERS].warnings(())

    def repair(self) -> None:
        settings, keys = self.unedited()
        settings = [setting for setting in settings if self.differences([setting], ())]
        wanted = {key: self._manifests[key] for key, _ in self._differing(keys)}
        self._roll_out(settings, self._checked(settings, wanted), [])

    def _checked(self, settings: list[str], wanted: dict[str, NodeManifest]) -> objects.Objects:
        """Fails before anything is written, if an object or a way to the registries is bad."""
        found = objects.Objects(self._api, wanted)
        for key in found:
            _with_retries(partial(found.check, key))
        self._run_trial(settings)
        return found

    def _roll_out(self, settings: list[str], found: objects.Objects, removed: list[str]) -> None:
        gone = {setting: self._gone(setting) for setting in settings}
        has_dependents = list(found) or removed or {MIRRORS, PROXY} & gone.keys()
        early = [each for each in _PREREQUISITES if has_dependents and each in gone]
        if early:
            self._stage({setting: set() for setting in early})
        main = {setting: items for setting, items in gone.items() if setting not in early}
        self._stage(main, partial(self._write_objects, found, removed))
        if early:
            self._stage({setting: gone[setting] for setting in early})

    def _run_trial(self, settings: list[str]) -> None:
        given = self._request["trial"]
        mirrors, trust = self._parts.get(MIRRORS), self._parts.get(TRUST_BUNDLE)
        loses_ca = TRUST_BUNDLE in settings and self._gone(TRUST_BUNDLE)
        if not (given and (loses_ca or {MIRRORS, PROXY} & set(settings))):
            return
        bundle, hosts, new = given["web"]["trust_bundle"] or "", set(), set()
        if isinstance(trust, parts.TrustBundle):
            bundle = trust.merged(self._gone(TRUST_BUNDLE))
        if isinstance(mirrors, parts.Mirrors):
            hosts, new = set(map(parts.mirror_host, mirrors.items())), mirrors.added_hosts()
        trial.run(given, bundle, hosts, new if MIRRORS in settings else ())

    def _record_pending(
        self,
        settings: list[str],
        wanted: dict[str, NodeManifest],
        removed: list[str],
        found: objects.Objects,
    ) -> None:
        """Records what is about to be written, so that a revert can take back a half-done edit."""
        known = self._ledger
        for setting in settings:
            known.applied.pop(setting, None)
            owned = self._parts[setting].items().union(known.owned.get(setting, ()))
            known.owned[setting] = sorted(owned)
        for key, manifest in wanted.items():
            if not (old := known.objects.get(key)):
                live = found.live(key)
                is_ours = not live or (self.is_first and objects.is_from_install(live))
                old = _entry(manifest, is_ours=is_ours)
            pools_of_both = sorted({*old["pools"], *manifest["pools"]})
            known.objects[key] = {**old, "digest": "", "pools": pools_of_both}
        for key in removed:
            known.objects[key]["digest"] = ""
        known.is_rolling_out = True
        self._save()

    def _stage(
        self, gone: dict[str, set[str]], write_objects: Callable[[], set[str]] = set
    ) -> None:
        """Writes these parts without their `gone` items, and waits until the nodes have them."""
        rollout = _with_retries(partial(pools.Rollout, self._api, self._request))
        written = [_with_retries(partial(self._write, *each)) for each in gone.items()]
        roles = _with_retries(write_objects) | ({EVERY_POOL} if any(written) else set())
        if roles or self._was_rolling_out:
            traces = [trace for s, items in gone.items() for trace in self._parts[s].traces(items)]
            rollout.finish(roles, traces)

    def _write(self, setting: str, gone: set[str]) -> bool:
        edit = self._parts[setting].edit(gone)
        for write in edit.writes:
            write()
        if edit.writes:
            say(f"applied {setting}")
        return bool(edit.writes)

    def _write_objects(self, found: objects.Objects, removed: list[str]) -> set[str]:
        """Returns the roles whose nodes these objects configure."""
        known, roles = self._ledger.objects, set()
        for key in found:
            found.apply(key, is_ours=known[key]["is_ours"])
            roles.update(known[key]["pools"])
        for key in removed:
            if key in found or key in self._request["in_addons"] or not known[key]["may_delete"]:
                continue
            if not known[key]["is_ours"]:
                name = objects.identity(key)
                self.warnings.append(f"{name} stays, because it was there before its manifest")
            elif warning := found.delete(key):
                self.warnings.append(warning)
            else:
                roles.update(known[key]["pools"])
        return roles

    def _mark_as_applied(self, setting: str) -> None:
        self._ledger.applied[setting] = self._digest(setting)
        self._ledger.owned[setting] = sorted(self._parts[setting].items())

    def _save(self) -> None:
        _with_retries(partial(ledger.save, self._api, self._ledger))


def _entry(manifest: NodeManifest, *, is_ours: bool) -> ledger.AppliedObject:
    return ledger.AppliedObject(
        digest=digest(manifest["text"]),
        pools=manifest["pools"],
        is_ours=is_ours,
        may_delete=manifest["may_delete"],
    )


def _with_retries(act: Callable[[], T]) -> T:
    """Repeats a step while API servers restart, or others edit the same object."""
    deadline = time.monotonic() + _RETRY_SECONDS
    while True:
        try:
            return act()
        except kube.ApiError as error:
            if not (error.is_temporary or error.status == 500) or time.monotonic() > deadline:
                raise
        time.sleep(1)
