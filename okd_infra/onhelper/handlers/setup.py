"""Installs the helper's packages and applies its system settings."""

from __future__ import annotations

from .. import paths
from ..host import packages, transaction
from ..host.system import Failure, run, running, write
from ..protocol import SETUP, Setup


@SETUP.handled_by
def setup(request: Setup) -> None:
    _refuse_daemons_in_use(request["daemons"])
    transaction.apply(transaction.TRUST, request["trust"])
    _grow_root(request["disk_gib"])
    packages.install(request)
    for command in request["commands"]:
        run(*command)


def _grow_root(disk_gib: int | None) -> None:
    """Grows the root file system after a disk resize. cloud-init runs only at the first boot."""
    size_file = paths.HOME / "disk-gib"
    if disk_gib is None or (size_file.exists() and size_file.read_text() == str(disk_gib)):
        return
    if size_file.exists():
        for module in ("growpart", "resizefs"):
            run("cloud-init", "single", "--name", module, "--frequency", "always")
    write(size_file, str(disk_gib).encode())


def _refuse_daemons_in_use(units: list[str]) -> None:
    ours = transaction.Ledger.load(transaction.DAEMONS).ran_unit
    if busy := sorted(running(*units) - ours.keys()):
        raise Failure(
            f"This machine already runs {' and '.join(busy)}, whose whole configuration a helper "
            "replaces. Disable that, or unset helper.existing to get a VM."
        )
