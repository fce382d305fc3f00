"""Rules on logins and GitOps."""

from collections.abc import Iterator

from okd_infra.errors import Problem
from okd_infra.plan import Plan


def logins(plan: Plan) -> Iterator[Problem]:
    if not (given := plan.settings.login):
        return
    if not (given.ldap or given.oidc):
        yield Problem(
            "login", "has no provider", "add ldap or oidc", rests_on=("login.ldap", "login.oidc")
        )
    elif given.admin_group and not (given.oidc or (given.ldap and given.ldap.groups_dn)):
        message = "is needed, or nobody would be in login.adminGroup"
        yield Problem("login.ldap.groupsDn", message, "add it")
    if (given.admin_group or "").startswith("system:"):
        message = "is one of the cluster's own groups, which may hold everybody"
        yield Problem("login.adminGroup", message, "name a group of your provider's")


RULES = (logins,)
