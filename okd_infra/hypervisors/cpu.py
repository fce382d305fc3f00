"""Checks whether a host's CPU can run a release."""

from collections.abc import Set

from okd_infra.config.models import ClusterSettings
from okd_infra.findings import Finding, listed

_FLAGS_BY_LEVEL = {
    2: {"cx16", "lahf_lm", "popcnt", "pni", "sse4_1", "sse4_2", "ssse3"},
    3: {"abm", "avx", "avx2", "bmi1", "bmi2", "f16c", "fma", "movbe", "xsave"},
}


def too_old(cluster: ClusterSettings, host: str, model: str, flags: Set[str]) -> Finding | None:
    levels = [needed for level, needed in _FLAGS_BY_LEVEL.items() if level <= cluster.cpu_level]
    if not (missing := set().union(*levels) - flags):
        return None
    older = "" if missing & _FLAGS_BY_LEVEL[2] else ", or OKD 4.19 or OpenShift 4"
    return Finding(
        "cpu",
        "error",
        f"{cluster.version} needs x86-64-v{cluster.cpu_level}, "
        f"but {host} ({model}) lacks {listed(missing)}",
        f"use a host with a newer CPU{older}",
    )
