"""GitHub's REST API, for a repository's releases and its archive.

It follows github/docs, content/rest/using-the-rest-api: pages of 30 and at most 100, found by the
Link header; 60 requests an hour without a token; secondary limits; and a required User-Agent.
"""

import gzip
import io
import json
import math
import tarfile
import time

from .internet import Page

API = "https://api.github.com"
CODELOAD = "https://codeload.github.com"
TOKEN = "rehearsal-token"
LIMITS = {None: 60, f"Bearer {TOKEN}": 5000}


class GitHub:
    """used        requests in this hour, by Authorization header
    throttles   a secondary limit for each of the next requests: its Retry-After, or None
    offences    requests that came while a limit forbade them, for which GitHub bans a client
    leaks       Authorization headers that followed a redirect
    """

    def __init__(self, internet):
        self._internet = internet
        self.used, self.throttles, self.offences, self.leaks = dict.fromkeys(LIMITS, 0), [], 0, []
        self._reset, self._blocked_until = int(time.time()) + 3600, {}

    def publish_releases(self, repository, releases):
        """`releases` is a function that returns them, each with tag_name, prerelease and draft."""
        by_id = f"{API}/repositories/1/releases"  # as in a real Link header

        def page(query, headers):
            size, number = min(int(query.get("per_page", 30)), 100), int(query.get("page", 1))
            if (number - 1) * size >= 1000:
                return _error(422, "Only the first 1000 results are available.")
            visible = [r for r in releases() if headers["Authorization"] or not r["draft"]]
            # As for OKD, whose tags are all on one commit: .9 comes before .10.
            visible.sort(key=lambda release: release["tag_name"], reverse=True)
            last = math.ceil(len(visible) / size)
            others = {"prev": number - 1} if number > 1 else {}
            others |= {"next": number + 1, "last": last} if number < last else {}
            links = [f'<{by_id}?per_page={size}&page={n}>; rel="{r}"' for r, n in others.items()]
            content = json.dumps(visible[(number - 1) * size : number * size]).encode()
            answer = Page(content, headers={"link": ", ".join(links)} if links else {})
            if "gzip" in headers.get("Accept-Encoding", ""):
                answer.content, answer.headers["content-encoding"] = gzip.compress(content), "gzip"
            return answer

        self._serve(f"{API}/repos/{repository}/releases", page)
        self._serve(by_id, page)

    def publish_archive(self, repository, files):
        """`files` is a function that returns each file's text by its path."""
        location = f"{CODELOAD}/{repository}/legacy.tar.gz/refs/heads/main"

        def archive(_query, headers):
            self.leaks += filter(None, [headers["Authorization"]])
            packed = io.BytesIO()
            with tarfile.open(fileobj=packed, mode="w:gz") as tar:
                for path, text in files().items():
                    member = tarfile.TarInfo(f"{repository.replace('/', '-')}-0123abc/{path}")
                    member.size = len(text.encode())
                    tar.addfile(member, io.BytesIO(text.encode()))
            return Page(packed.getvalue())

        redirect = Page(status=302, headers={"location": location})
        self._serve(f"{API}/repos/{repository}/tarball", lambda *_: redirect)
        self._internet.serve(location, archive)

    def _serve(self, url, make_page):
        def limited(query, headers):
            if not headers["User-Agent"]:
                return Page(b"Request forbidden by administrative rules.", 403)
            if (client := headers["Authorization"]) not in LIMITS:
                return _error(401, "Bad credentials")
            page = self._refusal(client) or make_page(query, headers)
            rates = {
                "x-ratelimit-limit": LIMITS[client],
                "x-ratelimit-remaining": LIMITS[client] - self.used[client],
                "x-ratelimit-reset": self._reset,
            }
            return Page(page.content, page.status, page.headers | rates)

        self._internet.serve(url, limited)

    def _refusal(self, client):
        if time.time() < self._blocked_until.get(client, 0):
            self.offences += 1
        if self.used[client] >= LIMITS[client]:
            self._blocked_until[client] = self._reset
            return _error(403, "API rate limit exceeded.")
        self.used[client] += 1
        if not self.throttles:
            return None
        seconds = self.throttles.pop(0)
        self._blocked_until[client] = time.time() + (seconds or 60)
        page = _error(429 if seconds else 403, "You have exceeded a secondary rate limit.")
        page.headers |= {"retry-after": seconds} if seconds else {}
        return page


def _error(status, message):
    return Page(json.dumps({"message": message, "status": str(status)}).encode(), status)
