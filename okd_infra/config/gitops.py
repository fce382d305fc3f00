"""The settings of Argo CD and its root Application."""

import posixpath
import re
from typing import Annotated

from okd_infra.config import cluster_values as c
from okd_infra.config import on_change as on
from okd_infra.config import values as v
from okd_infra.config.known_hosts import KnownHosts
from okd_infra.config.section import Section
from okd_infra.errors import Invalid, quoted

_PORT, _PATH = r"(?::(?P<port>[0-9]{1,5}))?", r"[\w.~%+/:-]+"
_OVER_SSH = (
    rf"ssh://[\w.-]+@(?P<host>[\w.-]+){_PORT}/{_PATH}",
    rf"[\w.-]+@(?P<host>[\w.-]+):{_PATH}",
)
_OVER_HTTP = rf"https?://(?:[\w.-]+@)?[\w.-]+{_PORT}/{_PATH}"
# The URLs of web pages that show a branch or a folder. The first group is the repository.
_PAGES = (
    r"(https?://.+?)/-/.*",  # GitLab
    r"(https?://[^/]+/.+?/.+?)/(?:tree|blob|src/(?:branch|tag|commit))/.+(?<!\.git)",
    r"(https?://(?:github\.com|bitbucket\.org|codeberg\.org)/[^/]+/[^/]+)/(?!$).*",
    r"(https?://[^?#]+)[?#].*",
)


def ssh_host(url: str) -> str | None:
    """The host of an SSH URL, as known_hosts spells it. None for any other URL."""
    for form in _OVER_SSH:
        if found := re.fullmatch(form, url, re.ASCII):
            host, port = found["host"].lower(), found.groupdict().get("port") or "22"
            return host if port == "22" else f"[{host}]:{port}"
    return None


def _repository(value: str) -> str:
    # Azure DevOps puts the organization before the @. With other servers, that may be a token.
    if re.match(r"https?://(?!([\w-]+)@dev\.azure\.com/\1/)[^/]*@", value):
        raise Invalid("holds a login", "remove it, and set gitopsCredentials to USER:TOKEN")
    rest = "a branch goes in gitops.revision, and a folder in gitops.path"
    page = f"{quoted(value)} is a web page, which Git cannot clone"
    if found := re.match(r"(https?://.+)/projects/([^/]+)/repos/([^/]+)/browse", value):
        clone = f"{found[1]}/scm/{found[2]}/{found[3]}.git"  # Bitbucket Data Center
        raise Invalid(page, f"write {quoted(clone)}; {rest}")
    for form in _PAGES:
        if found := re.fullmatch(form, value):
            raise Invalid(page, f"write {quoted(found[1])}; {rest}")
    if re.fullmatch(r"https?://(github\.com|gitlab\.com|bitbucket\.org)/[^/]+/?", value):
        raise Invalid(page, "add the repository's name")
    if not (ssh_host(value) or re.fullmatch(_OVER_HTTP, value, re.ASCII)):
        fix = "write https://HOST/PATH, git@HOST:PATH, or ssh://git@HOST:PORT/PATH"
        raise Invalid(f"{quoted(value)} is not a Git repository's URL", fix)
    return value


def _folder(value: str) -> str:
    if not (value and value.isprintable()):
        raise Invalid(f"{quoted(value)} is not one line", "type it again")
    if posixpath.normpath(value).split("/")[0] in ("", ".."):
        fix = "write a path from the repository's root, such as clusters/okd, or . for the root"
        raise Invalid(f"{quoted(value)} is outside the repository", fix)
    return value


GitRepository = Annotated[str, v.parsed_by(_repository)]
GitFolder = Annotated[str, v.parsed_by(_folder)]

_SOURCE = on.update("Updates the Application root. Argo CD syncs it, and prunes nothing.")


class GitOpsSettings(Section):
    repo: Annotated[GitRepository, _SOURCE]
    """The repository of the root Application. A private one needs `gitopsCredentials`."""
    path: Annotated[GitFolder, _SOURCE] = "."
    """The folder in the repository that the root Application syncs."""
    revision: Annotated[c.Line, _SOURCE] = "HEAD"
    """A branch, tag or commit."""
    known_hosts: Annotated[
        KnownHosts, on.hidden(on.update("Changes the SSH host keys that Argo CD trusts."))
    ] = ()
    """The host keys of your own Git servers, for SSH: the lines that `ssh-keyscan HOST` prints."""
