"""Running an Ignition config: fetching what it merges, and collecting its files and keys."""

import base64
import gzip
import json
from urllib.parse import unquote_to_bytes

from .record import Halt

VERSIONS = [f"3.{minor}.0" for minor in range(6)]


def parse(data):
    try:
        config = json.loads(data)
        version = config["ignition"]["version"]
    except (KeyError, TypeError, ValueError) as error:
        raise Halt(f"Ignition: the config is not valid: {error!r}") from error
    if version not in VERSIONS:
        raise Halt(f"Ignition: unsupported config version {version}")
    return config


def run(guest, config):
    """The files by path, and the SSH keys of core. A server is tried until it answers."""
    settings = config["ignition"]
    authorities = settings.get("security", {}).get("tls", {}).get("certificateAuthorities", [])
    trusted = "".join(_read(guest, entry).decode() for entry in authorities)
    files, keys = {}, []
    for entry in settings.get("config", {}).get("merge", []):
        merged_files, merged_keys = run(guest, parse(_read(guest, entry, trusted)))
        files, keys = files | merged_files, keys + merged_keys
    for file in config.get("storage", {}).get("files", []):
        content = _read(guest, file.get("contents", {}), trusted)
        files[file["path"]] = content.decode(errors="replace")
    for user in config.get("passwd", {}).get("users", []):
        if user["name"] == "core":
            keys += user.get("sshAuthorizedKeys", [])
    return files, keys


def _read(guest, entry, trusted=None):
    source = entry.get("source", "data:,")
    if source.startswith("data:"):
        form, _, text = source.partition(",")
        data = base64.b64decode(text) if form.endswith(";base64") else unquote_to_bytes(text)
    else:
        data = guest.retry("Ignition", lambda: guest.get(source, trusted))
    return gzip.decompress(data) if entry.get("compression") == "gzip" else data
