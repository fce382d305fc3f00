"""Rules: bpg/terraform-provider-proxmox 0.111, as pulumi-proxmoxve bridges it."""

from .download import DownloadedFile
from .vm import Vm

RESOURCES = {
    "proxmoxve:index/vmLegacy:VmLegacy": Vm,
    "proxmoxve:download/file:File": DownloadedFile,
}
