"""A plan together with the credentials that reach its machines."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from okd_infra.plan import Machine, Plan
from okd_infra.remote import reachability, ssh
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
    # Whether each shell goes to whichever helper answers. An update stays with one helper.
    has_standby: bool = False
    absent: tuple[str, ...] = ()  # the helpers that are down, and that an update leaves out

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

    @contextmanager
    def shell(self, helper: Machine | None = None) -> Iterator[ssh.Shell]:
        """Opens a shell on a helper, by default on one that can manage the cluster now."""
        login = self.login(helper or self.managing_helper())
        host_key = self.host_keys.get(login.address)
        with ssh.shell(login, self.private_key, host_key, self.earlier_keys) as shell:
            shell.connect_seconds = reachability.connect_seconds(login.address)
            yield shell

    def managing_helper(self) -> Machine:
        """Returns a helper that answers and has the cluster's credentials, or else the first.

        It asks every time, because a command may shut down the helper that it has used so far.
        """
        if self.has_standby:
            helpers = sorted(self.plan.helpers, key=lambda h: reachability.is_silent(str(h.ip)))
            with self._asking(helpers) as answers:
                for address, has_credentials in answers:
                    if has_credentials:
                        return self.helper_at(address)
        return self.present_helpers[0]

    @property
    def present_helpers(self) -> list[Machine]:
        return [helper for helper in self.plan.helpers if helper.name not in self.absent]

    def absent_helpers(self) -> list[Machine]:
        """Lists the helpers that do not answer. A lab with one helper is not asked."""
        if not self.has_standby:
            return []
        with self._asking(self.plan.helpers) as answers:
            answering = dict(answers)
        return [helper for helper in self.plan.helpers if str(helper.ip) not in answering]

    @contextmanager
    def _asking(self, helpers: Sequence[Machine]) -> Iterator[Iterator[tuple[str, bool]]]:
        with ExitStack() as cleanup:
            shells = [cleanup.enter_context(self.shell(helper)) for helper in helpers]
            yield cleanup.enter_context(closing(reachability.answering(shells)))
