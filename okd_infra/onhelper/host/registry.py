"""Looks an image up in a public registry, with `oc`."""

from __future__ import annotations

import json

from ..protocol import InternetAccess
from .system import Failure, run


def amd64_digest(image: str, web: InternetAccess) -> str | None:
    """The digest of the amd64 image, also from a manifest list. None if there is no such image."""
    arguments = "image", "info", "--filter-by-os=linux/amd64", "--output=json", image
    try:
        output = run("oc", *arguments, environment=web["proxy_environment"])
        return str(json.loads(output)["digest"])
    except Failure as error:
        if "manifest unknown" in str(error).lower():
            return None
        raise
