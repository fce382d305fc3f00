"""The API's methods. Importing a module adds its routes."""

from . import cluster, ha, migration, nodes, qemu, storage
from .routing import answer

__all__ = ["answer", "cluster", "ha", "migration", "nodes", "qemu", "storage"]
