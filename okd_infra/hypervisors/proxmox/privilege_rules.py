"""Checks the API token's privileges against what the plan needs."""

import shlex
from collections.abc import Iterator, Mapping, Sequence, Set

from okd_infra.findings import Finding, blocker, listed
from okd_infra.hypervisors.proxmox.client import TagPolicy
from okd_infra.hypervisors.proxmox.privileges import DATACENTER_ROLE, Need, grant_command, need

_MOST_PATHS_NAMED = 3


def privileges(
    wanted: Sequence[Need], grants: Mapping[str, Mapping[str, bool]], token_id: str
) -> Iterator[Finding]:
    """Finds missing privileges. `grants` says by path and privilege whether it propagates."""
    lacking: dict[str, set[str]] = {}
    roles = {}
    for each in wanted:
        if missing := each.privileges.difference(*(grants[path] for path in each.paths)):
            # A privilege that should propagate but is missing is hidden by a grant in between.
            is_hidden = each.above and any(grants[each.above].get(name) for name in missing)
            path = each.paths[0] if is_hidden or not each.above else each.above
            lacking.setdefault(path, set()).update(missing)
            roles[path] = each.role
    if lacking:
        fix = f"run on a Proxmox host: {grant_command(token_id, wanted, roles)}"
        yield blocker("privileges", f"{token_id} lacks {_gaps(lacking)}", fix)


def _gaps(lacking: Mapping[str, Set[str]]) -> str:
    by_names: dict[str, list[str]] = {}
    for path, names in lacking.items():
        by_names.setdefault(listed(names), []).append(path)
    return "; ".join(
        f"{names} on {', '.join(paths[:_MOST_PATHS_NAMED])}"
        + (f" and {len(rest)} more" if (rest := paths[_MOST_PATHS_NAMED:]) else "")
        for names, paths in by_names.items()
    )


def pool(name: str, pools: Set[str]) -> Iterator[Finding]:
    if name not in pools:
        parts = name.split("/")
        with_parents = ["/".join(parts[: depth + 1]) for depth in range(len(parts))]
        line = "; ".join(f"pveum pool add {each}" for each in with_parents if each not in pools)
        message = f"the resource pool {name} does not exist"
        yield blocker("privileges", message, f"run on a Proxmox host: {line}")


def tags(wanted: Set[str], policy: TagPolicy, token_id: str) -> Iterator[Finding]:
    """Checks the tag policy. Not needed for a token with Sys.Modify on /, which may set any tag."""

    def granting(privilege: str) -> str:
        on_root = need(privilege, "/", role=DATACENTER_ROLE)
        return f"run on a Proxmox host: {grant_command(token_id, [on_root], {'/': on_root.role})}"

    not_allowed = wanted - policy.allowed
    if not_allowed and policy.mode is None:
        message = "the token cannot see whether the datacenter lets it set the VMs' tags"
        yield Finding("privileges", "warning", message, granting("Sys.Audit"))
    elif reserved := not_allowed if policy.mode == "none" else not_allowed & policy.registered:
        message = f"the datacenter lets only those with Sys.Modify set the tags {listed(reserved)}"
        yield blocker("privileges", message, granting("Sys.Modify"))
    elif not_allowed and policy.mode != "free":
        allow_list = ";".join(sorted(policy.allow_list | wanted))
        access = shlex.quote(f"user-allow={policy.mode},user-allow-list={allow_list}")
        yield blocker(
            "privileges",
            f"the datacenter's user-tag-access does not allow the tags {listed(not_allowed)}",
            f"run on a Proxmox host: pvesh set /cluster/options --user-tag-access {access}",
        )
