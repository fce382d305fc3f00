"""`python -m tests.bench [NAME...]` runs benchmarks as root, and prints Markdown tables."""

import argparse
import importlib
import os
import sys
import tempfile
from pathlib import Path

import pytest

BENCHMARKS = (
    "failover",
    "shared_address",
    "image_cache",
    "install_time",
    "everyday",
    "addons",
    "beside_release",
    "planned_work",
    "hosts",
    "recovery",
    "alerts",
)


def main():
    parser = argparse.ArgumentParser("python -m tests.bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    names = parser.parse_args().names or BENCHMARKS
    if unknown := set(names) - set(BENCHMARKS):
        parser.error(f"no benchmark {', '.join(unknown)}; choose from {', '.join(BENCHMARKS)}")
    for name in names:
        print(f"## {name}\n", flush=True)
        with tempfile.TemporaryDirectory(prefix="okd-bench-") as directory:
            for table in importlib.import_module(f"tests.bench.{name}").run(Path(directory)):
                load = f"Load {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores."
                print(table, load, sep="\n\n", end="\n\n", flush=True)


if __name__ == "__main__":
    try:
        main()
    except (pytest.skip.Exception, pytest.fail.Exception) as missing:
        sys.exit(f"This benchmark {missing}")
