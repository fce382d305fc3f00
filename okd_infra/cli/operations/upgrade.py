"""Takes the cluster to cluster.version."""

from collections.abc import Iterator

from okd_infra.cli.asking import Consent
from okd_infra.cli.deployment import Deployment
from okd_infra.cli.operations import updating
from okd_infra.cli.operations.backup import back_up
from okd_infra.engine.state_file import editing
from okd_infra.errors import UserError
from okd_infra.hypervisors import cpu
from okd_infra.live.access import Access
from okd_infra.onhelper import protocol, upgrades
from okd_infra.plan import Plan
from okd_infra.render import downloads, facts, image_cache, requests


def upgrade(
    deployment: Deployment,
    consent: Consent,
    *,
    is_forced: bool,
    accepts_risks: bool,
    ignores_obstacles: bool,
) -> None:
    deployment = updating.settled(deployment)
    plan, access = updating.next_plan(deployment), deployment.reached()
    wanted, lab = plan.settings.cluster.version, requests.lab(access.plan)
    request = protocol.Assess(
        lab=lab, version=wanted, release_url=downloads.release_url(plan), web=facts.web(plan)
    )
    with access.shell() as shell:
        found = shell.call(protocol.ASSESS, request)
    if found["running"] != wanted:
        _refuse_unless_fit(access, plan, found, accepts_risks, ignores_obstacles)
        consent.ask([f"This upgrades every node to {wanted}. There is no way back."])
        if deployment.notes:  # oc and the image cache come first
            updating.update_unasked(deployment)
            deployment = deployment.reopened()
        back_up(deployment)
        print(f"Upgrading from {found['running']} to {wanted}. Ctrl-C does not stop the cluster.")
    with deployment.reached().shell() as shell:
        going = protocol.Upgrade(
            lab=requests.lab(deployment.access.plan),
            version=wanted,
            image=found["image"],
            is_forced=is_forced,
            cached=image_cache.mirrors(plan),
            timeout=plan.settings.cluster.install_timeout,
        )
        shell.follow(protocol.UPGRADE, going)
    if (record := updating.installed(deployment)).version != wanted:
        with editing(deployment.name) as state:
            updating.remember(state, deployment, updating.renewed(record))
        updating.update_unasked(deployment)
    print(f"The cluster runs {wanted}, and is healthy. Backups of other releases no longer fit it.")


def _refuse_unless_fit(
    access: Access,
    plan: Plan,
    found: protocol.Assessment,
    accepts_risks: bool,
    ignores_obstacles: bool,
) -> None:
    running, wanted = found["running"], plan.settings.cluster.version
    if wrong := upgrades.wrong_step(running, wanted):
        raise UserError(f"cluster.version is {wanted}, and the cluster runs {running}: {wrong}")
    obstacles = [*found["obstacles"], *_hardware(access, plan, running)]
    if obstacles and not ignores_obstacles:
        lines = [f"the cluster is not fit to upgrade to {wanted}:", *obstacles]
        raise UserError("\n  ".join([*lines, "mend that, and run okd-infra upgrade again"]))
    if found["risks"] and not accepts_risks:
        lines = [f"the update service does not recommend {wanted} here:", *found["risks"]]
        raise UserError("\n  ".join([*lines, "choose another, or add --allow-not-recommended"]))
    if not found["is_listed"]:
        print(f"note: the update service lists no way from {running} to {wanted}")


def _hardware(access: Access, plan: Plan, running: str) -> Iterator[str]:
    """A node whose new system cannot start would not come back from its reboot."""
    cluster = plan.settings.cluster
    if cluster.cpu_level > cluster.model_copy(update={"version": running}).cpu_level:
        yield from access.hypervisor.unfit_for(plan)
        with access.shell() as shell:
            for node in (n for n in access.plan.existing_nodes if n.role != "bootstrap"):
                flags = shell.run(["grep", "-m1", "^flags", "/proc/cpuinfo"], node=node).split()
                if lack := cpu.too_old(cluster, node.name, "your own machine", set(flags)):
                    yield lack.message
