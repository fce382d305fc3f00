"""Checks the settings of logins and GitOps."""

import re
from collections.abc import Iterator

from okd_infra.config import known_hosts
from okd_infra.config.gitops import ssh_host
from okd_infra.config.models import Secrets, Settings
from okd_infra.errors import Problem, quoted, set_command
from okd_infra.plan import Plan

# Argo CD includes the host keys of these servers (argocd-operator's common/defaults.go).
_KNOWN_HOSTS = (
    *("github.com", "[ssh.github.com]:443", "gitlab.com", "bitbucket.org"),
    *("ssh.dev.azure.com", "vs-ssh.visualstudio.com"),
)


def logins(plan: Plan) -> Iterator[Problem]:
    if not (given := plan.settings.login):
        return
    if not (given.ldap or given.oidc):
        yield Problem(
            "login", "has no provider", "add ldap or oidc", rests_on=("login.ldap", "login.oidc")
        )
    elif given.admin_group and not (given.oidc or (given.ldap and given.ldap.groups_dn)):
        message = "is needed, or nobody would be in login.adminGroup"
        yield Problem("login.ldap.groupsDn", message, "add it", rests_on=("login.oidc",))


def admin_group(plan: Plan) -> Iterator[Problem]:
    if not ((given := plan.settings.login) and (name := given.admin_group)):
        return
    key = "login.adminGroup"
    if name.startswith("system:"):
        message = "is one of the cluster's own groups, which may hold everybody"
        yield Problem(key, message, "name a group from your identity provider")
    elif re.search("[/%:]", name) or name in (".", "..", "~"):
        fix = "use a group without / % or : in its name"
        if name.startswith("/"):
            last = quoted(name.rpartition("/")[2])
            fix = f"write {last}; in Keycloak, turn off the group mapper's Full group path"
        yield Problem(key, f"{quoted(name)} cannot be the name of an OpenShift group", fix)
    elif not given.oidc and (found := re.match(r"cn=([^,]+),.*=", name, re.IGNORECASE)):
        message = f"{quoted(name)} is a distinguished name, and groups are named by their cn"
        yield Problem(key, message, f"write {quoted(found[1])}", rests_on=("login.oidc",))


def directory(plan: Plan) -> Iterator[Problem]:
    if not (plan.settings.login and (ldap := plan.settings.login.ldap)):
        return
    if ldap.insecure and ldap.url.lower().startswith("ldaps:"):
        yield Problem(
            "login.ldap.insecure",
            "turns TLS off, and an ldaps:// URL needs it",
            "remove it, and put the server's CA in cluster.trustBundle; or use ldap://",
        )
    if ldap.group_members != "member" and not ldap.groups_dn:
        yield Problem(
            "login.ldap.groupMembers",
            "has no use without groupsDn",
            "add login.ldap.groupsDn",
            rests_on=("login.ldap.groupsDn",),
        )


def git_host_key(plan: Plan) -> Iterator[Problem]:
    if not ((given := plan.settings.gitops) and (host := ssh_host(given.repo))):
        return
    if host not in _KNOWN_HOSTS and not known_hosts.has_key_for(given.known_hosts, host):
        scan = re.sub(r"\[(.*)\]:(.*)", r"-p \2 \1", host)
        yield Problem(
            "gitops.knownHosts",
            f"has no key of {host}, so Argo CD would refuse that server",
            f"add the lines that ssh-keyscan {scan} prints",
            is_warning=not given.known_hosts,  # 0.2.0's users gave Argo CD the key themselves
        )


def git_credentials(settings: Settings, secrets: Secrets, *, is_missing: bool) -> Iterator[Problem]:
    if not settings.gitops:
        return
    key, repo, login = "gitopsCredentials", settings.gitops.repo, secrets.gitops_credentials
    is_ssh, command = bool(ssh_host(repo)), f"run: {set_command(key, secret=True)}"
    if is_ssh and is_missing:
        # Only a warning, since an add-on may give Argo CD the key.
        message = f"is not set, and {repo} needs a private key"
        yield Problem(key, message, f"{command} < PRIVATE_KEY_FILE", is_warning=True)
    elif login and is_ssh and "PRIVATE KEY" not in login:
        message = f"is a token, and {repo} needs a private key"
        fix = f"use the repository's https URL, or {command} < PRIVATE_KEY_FILE"
        yield Problem(key, message, fix)
    elif login and not is_ssh and "PRIVATE KEY" in login:
        message = f"is a private key, and {repo} needs USER:TOKEN"
        yield Problem(key, message, f"use the repository's SSH URL, or {command}")


RULES = logins, admin_group, directory, git_host_key
