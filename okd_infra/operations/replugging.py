"""Repairs the VMs' NICs one at a time. Proxmox unplugs a running VM's NIC to change it."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from okd_infra.errors import UserError
from okd_infra.plan import Machine
from okd_infra.remote.access import Access

RETURN_SECONDS = 120


class Replugs:
    def __init__(self, access: Access) -> None:
        self._access = access
        self._silent: Machine | None = None

    def run(self, machine: Machine, change: Callable[[], Any]) -> None:
        """Changes a NIC, and waits for a machine that answered before to answer again.

        Otherwise every etcd member could be cut off at the same time.
        """
        if self._silent:
            raise UserError(f"{machine.name} keeps its NIC while {self._silent.name} is cut off")
        has_answered = self._answers(machine)
        change()
        deadline = time.monotonic() + RETURN_SECONDS
        while has_answered and not self._answers(machine):
            if time.monotonic() > deadline:
                self._silent = machine
                raise UserError(
                    f"{machine.name} does not answer since its NIC was replugged\n"
                    "  reboot its VM in Proxmox, then run okd-infra repair again"
                )
            time.sleep(1)

    def _answers(self, machine: Machine) -> bool:
        is_helper = machine.role == "helper"
        with suppress(UserError), self._access.shell(machine if is_helper else None) as shell:
            shell.run(["true"], node=None if is_helper else machine)
            return True
        return False
