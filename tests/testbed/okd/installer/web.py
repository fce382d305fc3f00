"""HTTP as Go's net/http does it: proxy variables apply, and NO_PROXY may hold networks."""

import http.client
import os
import urllib.request
from urllib.parse import urlsplit

from . import fields

FAILURES = (OSError, http.client.HTTPException)


def get(url, context=None, headers=None, timeout=10):
    address = fields.address(urlsplit(url).hostname)
    exceptions = os.environ.get("NO_PROXY") or os.environ.get("no_proxy", "")
    direct = address and any(
        address in (fields.network(entry.strip()) or ()) for entry in exceptions.split(",")
    )
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler({} if direct else None),
        urllib.request.HTTPSHandler(context=context),
    )
    with opener.open(urllib.request.Request(url, headers=headers or {}), timeout=timeout) as reply:
        return reply.read()
