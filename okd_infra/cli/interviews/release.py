"""The question of `init` about the release, whose default is the newest good one."""

from okd_infra.cli.interviews.questions import Questions, one_of, parsed
from okd_infra.config import values
from okd_infra.config.parsing import EXAMPLES
from okd_infra.errors import Invalid
from okd_infra.onhelper import upgrades
from okd_infra.upstream import catalog
from okd_infra.upstream.web import Unavailable

DISTRIBUTIONS = "okd", "openshift"


def ask_release(user: Questions) -> str:
    """With --release, upstream is not asked, so a script needs no network."""
    flag = user.flags["distribution"]
    distribution = parsed("--distribution", flag or "okd", one_of(DISTRIBUTIONS))
    default, withdrawn = (None, {}) if user.flags["release"] else _offer(distribution)

    def release(answer: str) -> str:
        version = values.version(answer)
        if flag and upgrades.is_okd(version) != (distribution == "okd"):
            fix = "choose another, or leave out --distribution"
            raise Invalid(f"{version} is not a release of {distribution}", fix)
        if version in withdrawn:
            fix = "choose another, or insist on it with --release"
            raise Invalid(f"{version} is withdrawn: {withdrawn[version]}", fix)
        return version

    return user.ask("release", "Release", release, default)


def _offer(distribution: str) -> tuple[str | None, dict[str, str]]:
    """The default answer, and the withdrawn releases with their reasons."""
    try:
        releases = catalog.read(distribution)
    except Unavailable as error:
        print(f"warning: not checked which releases exist, or are withdrawn: {error}")
        return EXAMPLES["cluster"]["version"] if distribution == "okd" else None, {}
    withdrawn = {each.version: each.withdrawn for each in releases if each.withdrawn}
    return catalog.newest_good(releases), withdrawn
