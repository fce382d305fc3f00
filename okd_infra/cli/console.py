"""The `console` command: where the web console is, and how to reach it and log in."""

import json
import shlex
from collections.abc import Iterator
from textwrap import indent
from typing import Annotated

import typer

from okd_infra.cli.options import ClusterOption, ConfigFileOption, JsonOption, StackOption
from okd_infra.onhelper.protocol import ADMINS_PROVIDER, LDAP_PROVIDER, OIDC_PROVIDER
from okd_infra.operations.deployment import Deployment, open_deployment
from okd_infra.plan import Plan
from okd_infra.render import records


def console(
    stack: StackOption = None,
    config_file: ConfigFileOption = None,
    cluster: ClusterOption = None,
    show_password: Annotated[
        bool, typer.Option("--show-password", help="Also print kubeadmin's password.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Print the web console's address, and how to reach it and log in."""
    deployment = open_deployment(stack, config_file, cluster)
    plan = deployment.require_helper().plan
    options = f" {given}" if (given := deployment.document.pulumi_options) else ""
    if cluster:
        options += f" --cluster {shlex.quote(cluster)}"

    logins = list(_configured_logins(plan))
    if _has_kubeadmin(deployment):
        kubeadmin = {"provider": "kube:admin", "user": "kubeadmin"}
        if show_password:
            kubeadmin["password"] = deployment.credentials()["kubeadmin_password"]
        else:
            kubeadmin["passwordCommand"] = f"okd-infra console --show-password{options}"
        logins.append(kubeadmin)
    advice = _how_to_reach(plan, options)

    if as_json:
        urls = {"consoleUrl": plan.console_url, "apiUrl": plan.api_url}
        hosts = records.workstation_hosts(plan)
        print(json.dumps(urls | {"logins": logins, "hostsFile": hosts, "advice": advice}, indent=2))
        return
    print(f"{advice}\n\nConsole: {plan.console_url}\n\nLog in:")
    for login in logins:
        print(f"  {login['provider']}: {_describe(login)}")
    if not logins:
        print("  kubeadmin was removed. Set finish.admins or login, and run pulumi up.")


def _has_kubeadmin(deployment: Deployment) -> bool:
    """Whether kubeadmin exists. Once removed it stays removed, even if the setting is reverted."""
    was_removed = deployment.record and "kubeadmin" in deployment.record.finished
    return not (was_removed or deployment.access.plan.settings.finish.remove_kubeadmin)


def _configured_logins(plan: Plan) -> Iterator[dict[str, str]]:
    """Lists the logins in the settings. Each `provider` names a button on the login page."""
    for name in plan.settings.finish.admins:
        yield {"provider": ADMINS_PROVIDER, "user": name, "passwordSecret": "adminPasswords"}
    login = plan.settings.login
    if login and login.ldap:
        yield {"provider": LDAP_PROVIDER, "account": "your LDAP account"}
    if login and login.oidc:
        yield {"provider": OIDC_PROVIDER, "account": f"your account at {login.oidc.issuer}"}


def _describe(login: dict[str, str]) -> str:
    if "account" in login:
        return login["account"]
    if "password" in login:
        return f"user {login['user']}, password {login['password']}"
    if "passwordSecret" in login:
        return f"user {login['user']}, password in the secret {login['passwordSecret']}"
    return f"user {login['user']}. To see the password, run:\n    {login['passwordCommand']}"


def _how_to_reach(plan: Plan, options: str) -> str:
    lines = [
        "If this machine cannot resolve the console's name, add these lines to /etc/hosts:",
        indent(records.workstation_hosts(plan).strip(), "  "),
    ]
    if plan.hardware.is_nat:
        lines.append("The cluster is behind NAT, so only the libvirt host has a route to it.")
        lines.append(records.from_behind_nat(plan))
    elif plan.settings.dns.mode == "helper":
        lines.append("Or forward the zone on your DNS server. For dnsmasq:")
        lines.append(f"  {records.forwarding_rule(plan)}")
    lines.append(f"If this machine has no route to {plan.cidr}, open a proxy over SSH:")
    lines.append(f"  okd-infra tunnel{options}")
    return "\n".join(lines)
