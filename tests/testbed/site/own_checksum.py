"""The workstation's `sitecustomize`: the product expects the checksum of the lab's nmstatectl.

It waits until the product's module is imported, since most processes never import it.
"""

import sys
from importlib.machinery import PathFinder, SourceFileLoader
from pathlib import Path


class _Loader(SourceFileLoader):
    def exec_module(self, module):
        super().exec_module(module)
        module.NMSTATECTL_SHA256 = Path(__file__).with_name("nmstatectl.sha256").read_text()


class _Finder:
    def find_spec(self, name, path, _target=None):
        if name == "okd_infra.render.downloads" and (spec := PathFinder.find_spec(name, path)):
            spec.loader = _Loader(name, spec.origin)
            return spec
        return None


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, _Finder())
