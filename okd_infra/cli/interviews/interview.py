"""The questions that are the same on every hypervisor."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import typer

from okd_infra.cli.interviews.free_addresses import ask_range
from okd_infra.cli.interviews.libvirt import LibvirtInterview
from okd_infra.cli.interviews.proxmox import ProxmoxInterview
from okd_infra.cli.interviews.questions import Questions, from_file, parsed, parser_of, read_file
from okd_infra.cli.interviews.release import ask_release
from okd_infra.config import cluster_values, keys, urls, values
from okd_infra.config.parsing import EXAMPLES
from okd_infra.errors import UserError
from okd_infra.plan import Plan

_SHAPES: dict[str, dict[str, Any]] = {
    "single": {"controlPlane": {"count": 1}},
    "compact": {"controlPlane": {"count": 3}},
    "standard": {"controlPlane": {"count": 3}, "workers": {"compute": {"count": 3}}},
}


class Interview:
    _hypervisor: ProxmoxInterview | LibvirtInterview

    def __init__(self, flags: Mapping[str, str | None], *, takes_defaults: bool) -> None:
        self._user = Questions(flags, takes_defaults=takes_defaults)

    def conduct(
        self, token_file: Path | None, ssh_key: Path | None, *, insecure: bool
    ) -> tuple[dict[str, Any], dict[str, str]]:
        """Asks the questions, and returns the stack's settings and its secrets."""
        key = (
            from_file("--ssh-key", ssh_key, keys.strong_private_key)
            if ssh_key
            else keys.new_private_key()
        )
        if uri := self._user.flags["libvirt"]:
            address = parsed("--libvirt", uri, urls.libvirt_uri)
        else:
            question = "Address of Proxmox, or qemu:///system for libvirt"
            address = self._user.ask("endpoint", question, _address)
        self._hypervisor = hypervisor = (
            ProxmoxInterview(self._user, address, token_file, insecure=insecure)
            if address.startswith("https:")
            else LibvirtInterview(self._user, address)
        )
        secrets = hypervisor.secrets | {"sshPrivateKey": key}
        shape = self._user.choose(
            "shape", "Shape (1 node, 3, or 3 + 3 workers)", _SHAPES, "compact"
        )
        helpers = self._helpers(shape)
        name = hypervisor.unused_name(EXAMPLES["cluster"]["name"])
        cluster = {
            "name": self._user.ask("name", "Cluster name", values.label, name),
            "baseDomain": self._user.ask("domain", "Base domain", values.domain, "lab.internal"),
            "version": ask_release(self._user),
        }
        if shape == "single":
            cluster["installer"] = "agent"
        if "okd" not in cluster["version"]:
            cluster["distribution"] = "openshift"
        if "distribution" in cluster or self._user.flags["pull-secret"]:
            secrets["pullSecret"] = self._user.ask("pull-secret", "Pull secret file", _pull_secret)
        network = hypervisor.network()
        if shape == "single" and self._has_other_dhcp():
            # The agent installer keeps its first DHCP lease, which may come from the other server.
            cluster["boot"], network["addressing"] = "iso", "static"
        settings = {"cluster": cluster, **hypervisor.settings, "network": network}
        settings |= _SHAPES[shape]
        if helpers > 1:
            settings["helper"] = {"count": helpers}
        if self._user.flags["range"] or not hypervisor.is_nat:  # a NAT network is all ours
            network["range"] = ask_range(self._user, settings, hypervisor.address_holders())
        settings |= self._storage_and_certificates(hypervisor.storage_classes)
        return settings, secrets

    def _helpers(self, shape: str) -> int:
        """Offers a second helper where the cluster could then survive the loss of a host."""
        user, hosts = self._user, self._hypervisor.settings.get("proxmox", {}).get("hosts", ())
        is_offered = len(hosts) > 1 and shape != "single"
        if user.flags["helpers"] is None and not (is_offered and user.can_ask):
            # Not 2, which a script's --range may have no room for.
            if is_offered:
                print("helper.count is 1. With 2, DNS and the API outlast the first helper's host.")
            return 1
        question = "Helpers (with two, DNS and the load balancer outlast a host)"
        count = int(user.choose("helpers", question, ("1", "2"), "2"))
        if count > 1 and len(hosts) < 2:
            raise UserError(
                "--helpers: two helpers on one host would fail together\n"
                "  leave it out, or choose two Proxmox hosts"
            )
        return count

    def _has_other_dhcp(self) -> bool:
        """Asks about another DHCP server. The default is yes, which also works without one."""
        if self._hypervisor.is_nat:
            return False
        question = "Does your router, or another server, answer DHCP on that network"
        return self._user.choose("other-dhcp", question, ("yes", "no")) == "yes"

    def _storage_and_certificates(self, classes: Mapping[str, dict[str, str]]) -> dict[str, Any]:
        def storage_class(answer: str) -> dict[str, str] | None:
            if answer.lower() in ("none", *classes):
                return classes.get(answer.lower())
            return {"nfs": parser_of(values.Export)(answer)}

        chosen: dict[str, Any] = {}
        question = f"Storage for PVCs: {', '.join(['none', *classes])}, or SERVER:/PATH for NFS"
        if standard := self._user.ask("claims", question, storage_class, "none"):
            chosen["storage"] = {"standard": standard}
        mode = self._user.choose("certificates", "Certificates", ("none", "private", "acme"))
        if mode != "none":
            chosen["certificates"] = {"mode": mode}
        if mode == "acme":
            chosen["certificates"] |= {
                "email": self._user.ask("email", "E-mail address", parser_of(cluster_values.Email)),
                "dnsProvider": self._user.ask(
                    "dns-provider", "DNS provider, as lego names it", parser_of(cluster_values.Word)
                ),
            }
        return chosen

    def refuse_existing_lab(self, plan: Plan) -> None:
        self._hypervisor.refuse_existing_lab(plan)

    def passphrase(self) -> str:
        if not self._user.can_ask:
            raise UserError(
                "Pulumi needs a passphrase to encrypt the stack's secrets\n"
                "  set PULUMI_CONFIG_PASSPHRASE or PULUMI_CONFIG_PASSPHRASE_FILE"
            )
        question = "Passphrase for the stack's secrets"
        return str(typer.prompt(question, hide_input=True, confirmation_prompt=True))


def _address(answer: str) -> str:
    if answer.startswith(("qemu:", "qemu+")):
        return urls.libvirt_uri(answer)
    return urls.endpoint(answer)


def _pull_secret(file: str) -> str:
    return keys.pull_secret(read_file(Path(file)))
