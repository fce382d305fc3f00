"""A Shell for the `helper` fixture. Its commands run locally, and its RPCs in this process."""

import importlib
import json
import os

from okd_infra.onhelper import paths
from okd_infra.remote import ssh


class LocalShell(ssh.Shell):
    """A command with the word `fails_on` finds the connection broken."""

    def __init__(self, helper):
        self.login, self.fails_on = ssh.Login("helper", "127.0.0.1", "okd", None), None
        self._root, self._folder, self.lines = helper.root, helper.root, []
        helper.program("sudo", 'shift; exec "$@"')

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    def argv(self, line="", *, node=None, tty=False, shared=False):
        self.lines.append(line)
        script = "exit 255" if self.fails_on in line.split() else line
        path = f"PATH={paths.TOOLS}:{os.environ['PATH']}"
        return ["env", "-C", str(self._root), path, "sh", "-c", script]

    def call(self, rpc, request):
        importlib.import_module(f"okd_infra.onhelper.handlers.{rpc.module}")
        return json.loads(json.dumps(rpc.handler(request)))

    follow = call
