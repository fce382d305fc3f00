"""The surroundings of the helper's program: the commands that it calls, and a web server."""

import http.server
import importlib
import pkgutil
import socket
import struct
import threading
from pathlib import Path

from okd_infra import onhelper
from okd_infra.onhelper import paths

# A unit runs while it has a file in units/. It does not start while one of `refuses` names it.
SYSTEMCTL = """
verb=$1 status=0
shift
[ "$verb" = is-active ] && status=3
for unit; do
  case $verb:$unit in
    *:--*) ;;
    is-active:*) if test -e "units/$unit"; then echo active; status=0; else echo inactive; fi ;;
    restart:* | reload-or-restart:*)
      rm -f "units/$unit"
      if grep -qs "refuses $unit" etc/*.conf; then status=1; else touch "units/$unit"; fi ;;
    disable:*) rm -f "units/$unit" ;;
  esac
done
exit $status
"""


class Machine:
    def __init__(self, root):
        self.root = root
        for folder in (paths.HOME, paths.TOOLS, paths.JOBS, root / "units", root / "etc"):
            folder.mkdir(parents=True)
        self._calls = root / "calls"
        self._calls.touch()
        self.program("systemctl", SYSTEMCTL)
        self.program("journalctl", "echo the last words of $2")
        self.program("restorecon")

    def program(self, name, script=""):
        """Comes first on the program's PATH, and runs in the root."""
        path = paths.TOOLS / name
        path.write_text(f'#!/bin/sh\ncd "{self.root}"\necho {name} "$@" >> calls\n{script}\n')
        path.chmod(0o755)

    def calls(self, start=""):
        """The commands since this was last asked."""
        lines = self._calls.read_text().splitlines()
        self._calls.write_text("")
        return [line for line in lines if line.startswith(start)]


def with_root(root, monkeypatch):
    """Moves every path that the program knows into a folder, which stands for the helper's root."""

    def moved(path):
        return root / path.relative_to("/")

    listed = pkgutil.walk_packages(onhelper.__path__, f"{onhelper.__name__}.")
    for module in [importlib.import_module(found.name) for found in listed]:
        for name, value in list(vars(module).items()):
            if isinstance(value, Path):
                monkeypatch.setattr(module, name, moved(value))
            elif isinstance(value, tuple) and value and all(isinstance(v, Path) for v in value):
                monkeypatch.setattr(module, name, tuple(map(moved, value)))
    monkeypatch.setattr(onhelper.host.transaction, "_UNIT_FILES", f"{root}/etc/systemd/system/")
    monkeypatch.setattr(onhelper.host.downloads, "_PAUSES", (0, 0))
    return Machine(root)


class WebServer(http.server.ThreadingHTTPServer):
    """Serves `files`, else what is in `folder`. Each of `faults` spoils one answer."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files, self.folder, self.faults, self.starts = {}, None, [], []
        self.knows_ranges = True
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def content(self, path):
        stored = self.folder and self.folder / path.lstrip("/")
        return self.files.get(path, stored.read_bytes() if stored and stored.is_file() else None)


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        start = int(self.headers.get("Range", "0").removeprefix("bytes=").removesuffix("-"))
        server.starts.append(start)
        start *= server.knows_ranges
        content = server.content(self.path)
        fault = server.faults.pop(0) if server.faults else None
        if content is None or fault == "500" or start >= len(content):
            self.send_error(404 if content is None else 500 if fault == "500" else 416)
            return
        body = content[start:]
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(body)))
        if start:
            self.send_header("Content-Range", f"bytes {start}-{len(content) - 1}/{len(content)}")
        self.end_headers()
        spoilt = {"truncate": body[:1000], "reset": body[:1000], "corrupt": body[::-1], "mute": b""}
        self.wfile.write(spoilt.get(fault, body))
        if fault == "reset":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.rfile.close()
            self.connection.close()

    def log_message(self, *_):
        pass
