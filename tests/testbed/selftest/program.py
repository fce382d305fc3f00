"""A small Pulumi program for the self-tests: an image, a VM, and the commands in its config."""

import pulumi
import pulumi_proxmoxve as proxmoxve
from pulumi_command import local, remote

IMAGE = "https://cloud.debian.org/images/cloud/trixie/latest/debian-13-genericcloud-amd64.qcow2"
ADDRESS = "192.168.40.5"

config = pulumi.Config()
provider = proxmoxve.Provider(
    "proxmox",
    endpoint=config.require_object("proxmox")["endpoint"],
    api_token=config.require_secret("proxmoxToken"),
)
image = proxmoxve.download.File(
    "image",
    content_type="import",
    datastore_id="local",
    node_name="pve",
    url=IMAGE,
    opts=pulumi.ResourceOptions(provider=provider),
)
settings = {
    "name": "helper",
    "node_name": "pve",
    "vm_id": 4005,
    "machine": "q35",
    "cpu": {"cores": 2, "type": "host"},
    "memory": {"dedicated": 2048},
    "agent": {"enabled": True, "wait_for_ip": {"disabled": True}},
    "cdrom": {"file_id": "none", "interface": "ide2"},
    "disks": [{"interface": "scsi0", "import_from": image.id, "size": 8}],
    "network_devices": [{"bridge": "vmbr0"}],
    "serial_devices": [{}],
    "smbios": {"serial": "rehearsal"},
    "stop_on_destroy": True,
    "initialization": {
        "interface": "scsi1",
        "upgrade": False,
        "dns": {"servers": ["192.168.40.1"]},
        "ip_configs": [{"ipv4": {"address": f"{ADDRESS}/24", "gateway": "192.168.40.1"}}],
        "user_account": {"username": "okd", "keys": [config.require("publicKey")]},
    },
}
vm = proxmoxve.VmLegacy(
    "helper",
    **(settings | config.get_object("vm", {})),
    opts=pulumi.ResourceOptions(
        provider=provider,
        ignore_changes=config.get_object("ignore", ["disks"]),
        delete_before_replace=config.get_bool("deleteFirst"),
    ),
)
pulumi.export("uuid", vm.smbios.uuid)

key = config.require_secret("sshPrivateKey")
connection = {"host": ADDRESS, "user": "okd", "private_key": key, "dial_error_limit": 60}
if jump_host := config.get_object("helper", {}).get("jumpHost"):
    user, host = jump_host.split("@")
    connection["proxy"] = {"host": host, "user": user, "private_key": key}

for name, arguments in config.get_object("remote", {}).items():
    arguments["connection"] = connection | arguments.get("connection", {})
    if "stdin" in arguments:
        arguments["stdin"] = pulumi.Output.secret(arguments["stdin"])
    options = pulumi.ResourceOptions(depends_on=[vm])
    pulumi.export(name, remote.Command(name, **arguments, opts=options).stdout)

for name, arguments in config.get_object("local", {}).items():
    pulumi.export(name, local.Command(name, **arguments).stdout)
