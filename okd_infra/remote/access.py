"""A plan together with the credentials that reach its machines."""

import os
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from okd_infra.plan import Machine, Plan
from okd_infra.remote import ssh
from okd_infra.state.resolve import StoredPlan, resolve

if TYPE_CHECKING:
    from okd_infra.hypervisors.base import Hypervisor


IF_STALE = "if the token, the endpoint or the helper is new, run: okd-infra repair"


def secrets_from_environment() -> dict[str, str]:
    token = os.environ.get("PROXMOX_VE_API_TOKEN")
    return {"proxmoxToken": token} if token else {}


@dataclass(frozen=True)
class Access:
    plan: Plan
    proxmox_token: str = field(repr=False)
    private_key: str = field(repr=False)
    host_keys: Mapping[str, str] = field(default_factory=dict)  # by address
    earlier_keys: tuple[str, ...] = field(default=(), repr=False)  # a machine may still need one
    storage_token: str = field(default="", repr=False)

    def packed(self) -> dict[str, Any]:
        """Returns the plan and the credentials as JSON values, for a step's request."""
        secrets = {"proxmox_token": self.proxmox_token, "private_key": self.private_key}
        if self.storage_token:
            secrets["storage_token"] = self.storage_token
        return asdict(StoredPlan.of(self.plan)) | secrets

    @classmethod
    def unpacked(cls, given: dict[str, Any], host_keys: Mapping[str, str]) -> "Access":
        plan = resolve(StoredPlan.parse(given))
        token, key = given["proxmox_token"], given["private_key"]
        return cls(plan, token, key, host_keys, storage_token=given.get("storage_token", ""))

    @cached_property
    def hypervisor(self) -> "Hypervisor":
        from okd_infra import hypervisors  # not at the top, because hypervisors imports this module

        return hypervisors.for_lab(self)

    def helper_at(self, address: str) -> Machine:
        return next(helper for helper in self.plan.helpers if str(helper.ip) == address)

    def login(self, helper: Machine | None = None) -> ssh.Login:
        helper, settings = helper or self.plan.helpers[0], self.plan.settings.helper
        return ssh.Login(helper.name, str(helper.ip), settings.user, settings.jump_host)

    def packed_login(self, host_key: str, helper: Machine | None = None) -> dict[str, Any]:
        """Returns a helper's login, by default the first's, for a step that takes no plan."""
        login = asdict(self.login(helper))
        return {"login": login, "private_key": self.private_key, "host_key": host_key}

    def shell(self, helper: Machine | None = None) -> AbstractContextManager[ssh.Shell]:
        login = self.login(helper)
        host_key = self.host_keys.get(login.address)
        return ssh.shell(login, self.private_key, host_key, self.earlier_keys)
