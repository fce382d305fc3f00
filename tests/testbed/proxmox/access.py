"""An API token and what it may do."""

import uuid
from pathlib import PurePosixPath

from .errors import Refusal

LEAST_PRIVILEGES = frozenset(
    {
        *("VM.Allocate", "VM.Audit", "VM.PowerMgmt", "VM.Snapshot", "VM.GuestAgent.Audit"),
        *("VM.Config.CDROM", "VM.Config.CPU", "VM.Config.Cloudinit", "VM.Config.Disk"),
        *("VM.Config.HWType", "VM.Config.Memory", "VM.Config.Network", "VM.Config.Options"),
        *("Datastore.Allocate", "Datastore.AllocateSpace", "Datastore.AllocateTemplate"),
        *("Datastore.Audit", "Pool.Allocate", "Pool.Audit", "SDN.Use"),
        *("Sys.AccessNetwork", "Sys.Audit"),
    }
)


class Token:
    def __init__(self):
        self.id = "okd-infra@pve!pulumi"
        self.secret = str(uuid.uuid4())
        # By path. As in Proxmox, the deepest entry above a path replaces those higher up.
        self.acl = {"/": set(LEAST_PRIVILEGES)}

    @property
    def text(self):
        return f"{self.id}={self.secret}"

    def grant(self, *privileges, path="/"):
        self.acl[path] = self.privileges(path) | set(privileges)

    def revoke(self, *privileges, path="/"):
        self.acl[path] = self.privileges(path) - set(privileges)

    def privileges(self, path):
        for candidate in map(str, (PurePosixPath(path), *PurePosixPath(path).parents)):
            if candidate in self.acl:
                return set(self.acl[candidate])
        return set()

    def may(self, path, *any_of):
        return not self.privileges(path).isdisjoint(any_of)

    def require(self, path, *any_of):
        if not self.may(path, *any_of):
            raise Refusal(f"Permission check failed ({path}, {'|'.join(any_of)})", 403)
