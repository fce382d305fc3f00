"""The command line (cmd/openshift-install/main.go)."""

import argparse
import importlib
import json
import pkgutil
import sys
import time
from pathlib import Path

from .log import INTERRUPTED, LEVELS, Fatal, Log

# Modules load on demand, because importing is slow on an emulated helper.
COMMANDS = {
    "create manifests": ("create", "manifests"),
    "create ignition-configs": ("create", "ignition_configs"),
    "wait-for bootstrap-complete": ("waiting", "bootstrap_complete"),
    "wait-for install-complete": ("waiting", "install_complete"),
    "agent create image": ("agent", "image"),
    "agent create pxe-files": ("agent", "pxe_files"),
    "agent wait-for bootstrap-complete": ("waiting", "agent_bootstrap_complete"),
    "agent wait-for install-complete": ("waiting", "agent_install_complete"),
}


class Parser(argparse.ArgumentParser):
    def error(self, message):
        sys.exit(f"Error: {message}")


def main():
    parser = Parser(prog="openshift-install", allow_abbrev=False)
    parser.add_argument("words", nargs="+")
    parser.add_argument("--dir", type=Path, default=Path())
    parser.add_argument("--log-level", choices=(*LEVELS, "warn"), default="info")
    options = parser.parse_intermixed_args()
    release = json.loads(pkgutil.get_data(__package__, "release.json"))
    command = " ".join(options.words)
    if command == "version":
        print(sys.argv[0], release["version"])
        print("release image", release["image"])
        print("release architecture amd64")
    elif command == "coreos print-stream-json":
        print(json.dumps(release["stream"], indent=2))
    elif command in COMMANDS:
        _run(*COMMANDS[command], options, release)
    else:
        parser.error(f'unknown command "{command}" for "openshift-install"')


def _run(module, function, options, release):
    from .store import Store

    started = time.monotonic()
    options.dir.mkdir(parents=True, exist_ok=True)
    log = Log(options.dir, options.log_level)
    log("debug", f"OpenShift Installer {release['version']}")
    command = getattr(importlib.import_module(f".{module}", __package__), function)
    try:
        command(Store(options.dir, log), release)
    except Fatal as failure:
        log("fatal" if failure.exit_code == 1 else "error", str(failure))
        sys.exit(failure.exit_code)
    except KeyboardInterrupt:
        log("warning", "Received interrupt signal")
        sys.exit(INTERRUPTED)
    log("debug", f"{' '.join(options.words)} ran for {time.monotonic() - started:.2f}s")
