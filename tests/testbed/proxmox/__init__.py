"""A stand-in for the Proxmox VE API that refuses what Proxmox would, and starts test machines."""

from .datacenter import Proxmox, Site

__all__ = ["Proxmox", "Site"]
