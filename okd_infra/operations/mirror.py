"""`okd-infra mirror`: fills a folder with every file that a stack downloads."""

import fcntl
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, Literal, NamedTuple
from urllib.parse import urlsplit

from okd_infra.errors import UserError, quoted
from okd_infra.onhelper import release_files
from okd_infra.plan import Plan
from okd_infra.render import downloads, mirror_files
from okd_infra.render.downloads import Download
from okd_infra.upstream import catalog, charts, coreos_streams, files, signatures, web

Status = Literal["fetched", "present", "failed"]


class Outcome(NamedTuple):
    download: Download
    status: Status
    note: str = ""  # why it failed, or that it has no checksum
    fix: str = ""


class Mirror:
    """A mirror's folder, for one stack. Only the files in the stack's list are ever written."""

    def __init__(self, plan: Plan, folder: Path) -> None:
        self._plan, self._folder = plan, folder
        self._bundle = plan.settings.cluster.trust_bundle
        # A list is read once, so that it matches the files which were verified against it.
        self._read = cache(partial(web.content_of, trust_bundle=self._bundle))
        self._unreachable: dict[str | None, web.Unreachable] = {}  # by host

    def wanted(self) -> list[Download]:
        """Lacks the boot images until the folder has the installer's streams."""
        return mirror_files.every(self._plan, self.streams())

    def streams(self) -> list[Any]:
        return mirror_files.parse_streams(self._saved(downloads.streams(self._plan)))

    def release_image(self) -> str | None:
        return release_files.announced_image(self._saved(downloads.announcement(self._plan)))

    def signed_digests(self) -> list[str] | None:
        with suppress(ValueError, TypeError):
            return list(json.loads(self._saved(downloads.signatures(self._plan))))
        return None

    def fill(self, announce: Callable[[Download], object]) -> Iterator[Outcome]:
        """A failure does not stop the other files. `announce` is called before a long download."""
        done: set[Download] = set()
        while download := next((each for each in self.wanted() if each not in done), None):
            done.add(download)
            host = urlsplit(download.origin).hostname
            try:
                if host in self._unreachable:  # each further try would wait for its timeouts
                    raise self._unreachable[host]
                yield self._fetch(download, announce)
            except web.Unavailable as error:
                if isinstance(error, web.Unreachable) and error.message.startswith(f"{host} "):
                    self._unreachable[host] = error
                yield Outcome(download, "failed", error.message, error.fix)

    def _fetch(self, download: Download, announce: Callable[[Download], object]) -> Outcome:
        file = self._folder / download.path
        if download.kind not in ("file", "chart"):
            if (content := self._content(download)) == self._saved(download):
                return Outcome(download, "present")
            files.save(content, file)
            return Outcome(download, "fetched")
        source = self._source(download)
        note = "" if source.checksum else "not verified: no checksum is known"
        if files.is_complete(file, source.checksum):
            return Outcome(download, "present", note)
        announce(download)
        files.download(source, file, self._bundle)
        return Outcome(download, "fetched", note)

    def _source(self, download: Download) -> files.Source:
        if download.kind == "chart":
            return charts.locate(download.origin, download.chart_version, self._bundle)
        checksum, listed = download.sha256, download.checksums
        if listed and not checksum:
            checksum = files.listed_checksum(self._read(listed), download.origin, listed)
        return files.Source(download.origin, checksum)

    def _content(self, download: Download) -> bytes:
        """The small files, which may change upstream and so are fetched each time."""
        match download.kind:
            case "streams":
                return self._saved(download) if self.streams() else self._streams_of_installer()
            case "signatures":
                return self._signatures(download.origin)
            case "graph":
                return self._graph(download.origin)
            case "releases":
                return catalog.as_json(catalog.read(self._plan.settings.cluster.distribution))
        return self._read(download.origin)

    def _streams_of_installer(self) -> bytes:
        installer = downloads.installer(self._plan)
        if not files.is_complete(self._folder / installer.path, self._source(installer).checksum):
            raise web.Unavailable("the boot images are unknown until the installer is fetched", "")
        cluster = self._plan.settings.cluster
        if found := coreos_streams.in_installer(self._folder / installer.path, cluster):
            return json.dumps(found, indent=2).encode()
        raise web.Unavailable(
            "this installer keeps its list of boot images in a form that okd-infra cannot read",
            "on Linux, save the output of openshift-install coreos print-stream-json as that file",
        )

    def _signatures(self, store: str) -> bytes:
        if not (image := self.release_image()):
            raise web.Unavailable("the release's digest is unknown: no valid release.txt", "")
        return json.dumps(signatures.of_release(image, store, self._bundle), indent=2).encode()

    def _graph(self, url: str) -> bytes:
        content = web.content_of(url, accept="application/json", trust_bundle=self._bundle)
        with suppress(ValueError, TypeError):
            if {"nodes", "edges"} <= set(json.loads(content)):
                return content
        raise web.Unavailable(f"{url} is no update graph")

    def _saved(self, download: Download) -> bytes:
        file = self._folder / download.path
        return file.read_bytes() if file.is_file() else b""


@contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    """Keeps a second run out of the folder, and explains a failed write."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            _lock(descriptor, folder)
            yield
        finally:
            os.close(descriptor)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise UserError(
            f"{quoted(error.filename2 or error.filename or folder)} cannot be written: "
            f"{error.strerror}\n  fix that and run this again, or choose another folder with --out"
        ) from None


def _lock(descriptor: int, folder: Path) -> None:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        message = f"another okd-infra mirror is filling {quoted(folder)}"
        raise UserError(f"{message}\n  wait until it has ended") from None
    except OSError:  # NFS cannot lock a folder. Two runs then fail each other's checksums.
        return
