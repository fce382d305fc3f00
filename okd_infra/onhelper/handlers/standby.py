"""Copies what it takes to manage the cluster from the first helper to the second."""

from __future__ import annotations

from .. import paths
from ..addons import certificates, for_timers
from ..cluster import backups, kube
from ..host import notes
from ..host.system import delete, locked, write
from ..protocol import EXPORT_STATE, IMPORT_STATE, LabRequest, StandbyReadiness, StandbyState

_NOTES = "alertmanager", "finish.catalogs", "finish.registry", notes.IS_AS_INSTALLED
# The kubeconfig is last, because a command takes it as the sign that a helper is ready.
_FILES = (
    *(f"notes/{name}.json" for name in _NOTES),
    *("backup-key", "extras.json", "keys.json", "state.json", "kubeconfig"),
)


@EXPORT_STATE.handled_by
def export_state(request: LabRequest) -> dict[str, str]:
    if for_timers.load():
        for_timers.declare_current(kube.await_api(request["lab"]))
    return {name: file.read_text() for name in _FILES if (file := paths.HOME / name).exists()}


@IMPORT_STATE.handled_by
def import_state(request: StandbyState) -> StandbyReadiness:
    """Stores the files, and tests that this helper can make and copy a backup."""
    lab, files, backup = request["lab"], request["files"], request["backup"]
    with locked("state"):
        for name in _FILES:
            if name in files:
                write(paths.HOME / name, files[name].encode())
            else:
                delete(paths.HOME / name)
    notes.write("restore", None)  # one that this helper began is outdated by now
    if not (api := kube.client(lab)).answers():  # a cluster that is down must not block an edit
        return StandbyReadiness(copy_error=None)
    certificates.serve_published(api)
    if backup:
        backups.await_login(lab)
    return StandbyReadiness(copy_error=backups.why_no_copy(lab, backup) if backup else None)
