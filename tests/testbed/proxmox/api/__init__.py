"""The API's methods. Importing a module adds its routes."""

from . import cluster, nodes, qemu, storage
from .routing import answer

__all__ = ["answer", "cluster", "nodes", "qemu", "storage"]
