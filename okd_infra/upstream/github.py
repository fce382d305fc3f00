"""Reads GitHub's REST API, by its rules for paging and rate limits."""

import json
import os
import re
import time
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from requests.utils import parse_header_links

from okd_infra.upstream import web
from okd_infra.upstream.web import Answer, Unavailable

_API = "https://api.github.com/"
_TOKEN_VARIABLES = "GH_TOKEN", "GITHUB_TOKEN"  # in the order of GitHub's own command
_LONGEST_WAIT_SECONDS = 10
_MOST_PAGES = 10  # GitHub refuses to list more than 1000 releases


def releases(repository: str) -> Iterator[Any]:
    """Yields a repository's releases, in no useful order. An owner's token also sees drafts."""
    url = f"{_API}repos/{repository}/releases?per_page=100"
    for _ in range(_MOST_PAGES):
        answer = _get(url)
        yield from json.loads(answer.content)
        links = parse_header_links(answer.headers.get("Link", ""))
        if not (url := next((link["url"] for link in links if link.get("rel") == "next"), "")):
            return


def archive(repository: str) -> bytes:
    """The default branch as a tar.gz, which costs one request however many files it has."""
    return _get(f"{_API}repos/{repository}/tarball").content


def _get(url: str, *, may_wait: bool = True) -> Answer:
    variable = next((name for name in _TOKEN_VARIABLES if os.environ.get(name, "").strip()), None)
    token = os.environ[variable].strip() if variable and url.startswith(_API) else ""
    bad_token = Unavailable(f"GitHub does not accept {variable}", "renew that token, or unset it")
    if not re.fullmatch(r"[!-~]*", token):
        raise bad_token
    answer = web.get(url, accept="application/vnd.github+json", token=token)
    if answer.status == 200:
        return answer
    if answer.status == 401 and token:
        raise bad_token
    if (seconds := _seconds_to_wait(answer)) is None:
        raise Unavailable(f"GitHub answers {answer.status} for {url}")
    if may_wait and seconds <= _LONGEST_WAIT_SECONDS:
        time.sleep(seconds)
        return _get(url, may_wait=False)
    fix = f"try again after {datetime.fromtimestamp(time.time() + seconds + 59):%H:%M}"
    if not token:
        fix += ", or set GITHUB_TOKEN to a token, which needs no permission"
    raise Unavailable("GitHub's rate limit is used up", fix)


def _seconds_to_wait(answer: Answer) -> float | None:
    """How long a rate limit forbids requests. None if the answer is about something else."""
    if answer.status not in (403, 429):
        return None
    after, reset = (answer.headers.get(name, "") for name in ("Retry-After", "X-RateLimit-Reset"))
    if after.isdecimal():
        return int(after)
    if answer.headers["X-RateLimit-Remaining"] == "0" and reset.isdecimal():
        return max(int(reset) - time.time(), 0) + 1
    return 60 if answer.status == 429 or b"rate limit" in answer.content else None
