"""`okd-infra upgrade`: upgrades the cluster to cluster.version, and applies no other edit."""

from collections.abc import Iterator, Sequence

from okd_infra.errors import UserError
from okd_infra.hypervisors import cpu
from okd_infra.onhelper import protocol, upgrades
from okd_infra.operations import absent_helpers, updating
from okd_infra.operations.backup import back_up, ensure_scheduled_backup
from okd_infra.operations.consent import Consent
from okd_infra.operations.deployment import Deployment
from okd_infra.plan import Plan, mirrors
from okd_infra.remote.access import Access
from okd_infra.render import downloads, facts
from okd_infra.state.change_list import Change, Impact


def upgrade(
    deployment: Deployment,
    consent: Consent,
    *,
    is_forced: bool,
    accepts_risks: bool,
    ignores_obstacles: bool,
) -> None:
    """Starts the upgrade and follows it. If it has already started, this only follows it."""
    deployment = absent_helpers.left_out(deployment)
    plan, access = updating.next_plan(deployment), deployment.require_helper()
    if plan.settings.helper.image_cache:
        absent_helpers.require_first(access, "its image cache must learn of the new release")
    wanted = plan.settings.cluster.version
    target = protocol.Target(
        lab=facts.lab(access.plan),
        web=facts.internet_access(plan),
        version=wanted,
        is_forced=is_forced,
        cached=mirrors.of_cache(plan),
    )
    assessment = _assess(access, plan, target)
    is_new = {assessment["completed"], updating.require_record(deployment).version} != {wanted}
    last_steps = list(_last_steps(plan, is_new=is_new))
    if assessment["running"] == wanted:
        consent.announce([f"The cluster has already accepted {wanted}. This command:", *last_steps])
    else:
        refuse_unless_upgradeable(
            assessment, wanted, accepts_risks=accepts_risks, ignores_obstacles=ignores_obstacles
        )
        first_steps = steps_to_begin(assessment, target, accepts_risks=accepts_risks)
        effects = "The cluster reboots every node in turn.", "An upgrade cannot be undone."
        change = Change("cluster.version", assessment["running"], wanted, effects, Impact.RESTART)
        consent.ask([change, *first_steps, *last_steps])
        deployment = _prepare(deployment, wanted)
        consent.recheck()
        print(
            f"Upgrading from {assessment['running']} to {wanted}. Ctrl-C does not stop the cluster."
        )
    request = protocol.Upgrade(
        **target,
        image=assessment["image"],
        service=assessment["service"],
        signatures=assessment.get("signatures"),  # an older program on the helper sends none
        checks_risks=bool(assessment["open_risks"]) and not accepts_risks,
        timeout=plan.settings.cluster.install_timeout,
    )
    with deployment.require_helper().shell() as shell:
        shell.follow(protocol.UPGRADE, request)
    consent.recheck()
    _finish(deployment.reopened(), wanted, is_new=is_new)  # hours may have passed
    print(
        f"The cluster runs {wanted}, and is healthy. Backups of other releases cannot be restored."
    )


def refuse_unless_upgradeable(
    assessment: protocol.Assessment, wanted: str, *, accepts_risks: bool, ignores_obstacles: bool
) -> None:
    """Raises one error that lists everything which blocks the upgrade, each kind with its fix."""
    lines = _section(
        f"the cluster cannot take {wanted}:",
        assessment["blockers"],
        "fix that, and run okd-infra upgrade again",
    )
    if not ignores_obstacles:
        lines += _section(
            f"an upgrade to {wanted} may get stuck:",
            assessment["obstacles"],
            "fix that, or accept it with --ignore-obstacles",
        )
    if not accepts_risks:
        lines += _section(
            f"the update service does not recommend {wanted}:",
            assessment["doubts"],
            "choose another release, or add --allow-not-recommended",
        )
    if lines:
        raise UserError("\n".join(lines))


def steps_to_begin(
    assessment: protocol.Assessment, target: protocol.Target, *, accepts_risks: bool
) -> Iterator[str]:
    """Describes the steps to the user, up to the point where the cluster upgrades itself."""
    yield from _section("Accepted by --ignore-obstacles:", assessment["obstacles"])
    if accepts_risks:
        risks = [*assessment["doubts"], *assessment["open_risks"]]
        yield from _section("Accepted by --allow-not-recommended:", risks)
    yield "This command:"
    yield "  writes a backup to a new folder here"
    yield "  runs pulumi up with cluster.version and no other edit, for the helper's oc and cache"
    if service := assessment["service"]:
        upstream = f" of {service['upstream']}" if service["upstream"] else ""
        yield f"  sets the cluster's update channel to {service['channel']}{upstream}"
    if assessment["open_risks"] and not accepts_risks:
        yield "  sets it back and stops, if the cluster finds that one of these risks applies:"
        yield from (f"    {risk}" for risk in assessment["open_risks"])
    for repository in assessment["new_mirrors"]:
        yield f"  has the nodes pull {repository} through the helper's image cache"
    if assessment.get("signatures"):
        yield "  stores the release's signatures from the mirror in the cluster"
    unchecked = ", checking no signature and no precondition" if target["is_forced"] else ""
    yield f"  has the cluster upgrade to {assessment['image']}{unchecked}"


def _last_steps(plan: Plan, *, is_new: bool) -> Iterator[str]:
    yield "  waits until the cluster is healthy"
    if plan.settings.backup:
        yield "  has the helper make a backup of the new release unless it has one, and prunes none"
    elif is_new:
        yield "  writes a backup of the new release to a new folder here"
    yield "  runs pulumi up with cluster.version and no other edit, to update the add-ons"


def _section(heading: str, items: Sequence[str], *fix: str) -> list[str]:
    return [heading, *(f"  {line}" for line in (*items, *fix))] if items else []


def _assess(access: Access, plan: Plan, target: protocol.Target) -> protocol.Assessment:
    url, is_offline = downloads.release_url(plan), bool(plan.settings.cluster.offline)
    request = protocol.Assess(**target, release_url=url, is_offline=is_offline)
    with access.shell() as shell:
        assessment = shell.call(protocol.ASSESS, request)
    running, wanted = assessment["running"], target["version"]
    if wrong := upgrades.wrong_step(running, wanted):
        raise UserError(f"cluster.version is {wanted}, and the cluster runs {running}: {wrong}")
    if running != wanted:
        assessment["blockers"] += _too_old_cpus(access, plan, assessment["completed"])
    return assessment


def _too_old_cpus(access: Access, plan: Plan, running: str) -> Iterator[str]:
    """Lists the CPUs that cannot run the new release. Their nodes would not boot again."""
    cluster = plan.settings.cluster
    if cluster.cpu_level > cluster.model_copy(update={"version": running}).cpu_level:
        yield from access.hypervisor.why_unsuitable(plan)
        with access.shell() as shell:
            for node in (n for n in access.plan.existing_nodes if n.role != "bootstrap"):
                flags = shell.run(["grep", "-m1", "^flags", "/proc/cpuinfo"], node=node).split()
                if lack := cpu.too_old(cluster, node.name, "your own machine", set(flags)):
                    yield lack.message


def _prepare(deployment: Deployment, wanted: str) -> Deployment:
    back_up(deployment)
    if deployment.access.plan.settings.cluster.version == wanted:
        return deployment
    updating.update_as_deployed(deployment, version=wanted)
    return deployment.reopened()


def _finish(deployment: Deployment, wanted: str, *, is_new: bool) -> None:
    """Backs up the new release, and only then updates the add-ons, which may fail."""
    if deployment.access.plan.settings.backup:
        ensure_scheduled_backup(deployment, wanted)
    elif is_new:
        back_up(deployment)
    updating.save(deployment, updating.with_new_attempt(updating.require_record(deployment)))
    updating.update_as_deployed(deployment, version=wanted)
