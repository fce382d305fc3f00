"""Looks an image up in a registry, with `oc`."""

from __future__ import annotations

import json
import tempfile

from .. import paths
from ..protocol import InternetAccess
from .system import Failure, run


def amd64_digest(image: str, web: InternetAccess, pull_secret: bytes | None = None) -> str | None:
    """The digest of the amd64 image, also from a manifest list. None if there is no such image."""
    if not pull_secret:
        return _ask(web, image)
    with tempfile.NamedTemporaryFile(dir=paths.JOBS, buffering=0) as file:  # in memory
        file.write(pull_secret)
        return _ask(web, image, f"--registry-config={file.name}")


def _ask(web: InternetAccess, *words: str) -> str | None:
    arguments = "image", "info", "--filter-by-os=linux/amd64", "--output=json", *words
    try:
        output = run("oc", *arguments, environment=web["proxy_environment"])
        return str(json.loads(output)["digest"])
    except Failure as error:
        if "manifest unknown" in str(error).lower():
            return None
        raise
