"""The settings of Argo CD and its root Application."""

import re
from typing import Annotated

from okd_infra.config import cluster_values as c
from okd_infra.config.section import Section
from okd_infra.config.values import parsed_by
from okd_infra.errors import Invalid, quoted


def _repository(value: str) -> str:
    if re.match(r"https?://[^/]*@", value):
        raise Invalid("holds a login", "remove it, and set gitopsCredentials to USER:TOKEN")
    if not re.fullmatch(
        r"(https?://|ssh://[\w.-]+@|[\w.-]+@)[\w.-]+[:/][\w.~%+/:-]+", value, re.ASCII
    ):
        fix = "write https://HOST/PATH, or git@HOST:PATH"
        raise Invalid(f"{quoted(value)} is not a Git repository's URL", fix)
    return value


GitRepository = Annotated[str, parsed_by(_repository)]


class GitOpsSettings(Section):
    repo: GitRepository
    """The repository of the root Application. A private one needs `gitopsCredentials`."""
    path: c.Line = "."
    """Its folder there."""
    revision: c.Line = "HEAD"
    """A branch, tag or commit."""
