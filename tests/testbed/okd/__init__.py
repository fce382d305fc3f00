"""OKD for the rehearsal lab: its releases, the machines that boot them, and their cluster."""

from .cluster.control_plane import ControlPlane
from .okd import Okd

__all__ = ["ControlPlane", "Okd"]
