"""Root's shell on a host, for the lines that the product prints. A real sh splits the words."""

import re
import subprocess

from . import options, tags
from .access import Token

PROGRAMS = ("pveum", "pvesm", "pvesh", "qm", "ha-manager", "systemctl", "mv")
RECORD = "record() { printf '%s\\0' \"$@\"; echo; }\n"


def run(proxmox, line, host=None):
    recorders = "".join(f"alias {name}='record {name}'\n" for name in PROGRAMS)
    shell = subprocess.run(
        ["sh", "-ec", RECORD + recorders + line], capture_output=True, check=True
    )
    for record in shell.stdout.decode().splitlines():
        words = record.split("\0")[:-1]
        first = next((i for i, word in enumerate(words) if word.startswith("--")), len(words))
        flags = dict(zip(words[first::2], words[first + 1 :: 2], strict=True))
        _apply(proxmox, words[:first], flags, host)


def _apply(proxmox, command, flags, host):
    token = proxmox.token
    privileges = set(flags.get("--privs", "").replace(",", " ").split())
    match command:
        case ["pveum", "role", "add", role]:
            token.roles.setdefault(role, privileges)
        case ["pveum", "role", "modify", role]:
            kept = token.roles[role] if flags.get("--append") == "1" else set()
            token.roles[role] = kept | privileges
        case ["pveum", "user", "add", user]:
            new = proxmox.other_tokens[user] = Token(proxmox.vms)
            new.id, new.acl, new.roles = user, {}, token.roles
        case ["pveum", "user", "token", "add", user, name] if flags["--privsep"] == "0":
            proxmox.other_tokens[user].id = f"{user}!{name}"
        case ["pveum", "acl", "modify", path]:
            token = proxmox.other_tokens.get(flags["--users"], token)
            assert flags["--users"] == token.id.partition("!")[0]
            assert flags.get("--tokens", token.id) == token.id
            assert flags["--roles"] in token.roles
            token.assigned.setdefault(path, {})[flags["--roles"]] = flags.get("--propagate") != "0"
        case ["pveum", "pool", "add", pool]:
            parent = pool.rpartition("/")[0]
            assert not parent or parent in proxmox.pools, f"parent '{parent}' does not exist"
            proxmox.pools.add(pool)
        case ["pveum", "pool", "modify", pool] if flags["--delete"] == "1":
            for vm in map(proxmox.vm, map(int, flags["--vms"].split(","))):
                assert vm.pool == pool, f"VM {vm.id} is not a pool member"
                vm.pool = None
        case ["pvesm", "set", storage]:
            content = set(flags["--content"].split(","))  # the whole list, not more of it
            assert "none" not in content or len(content) == 1, "unable to combine 'none'"
            proxmox.storages[storage].content = content
        case ["pvesh", "set", "/cluster/options"]:
            access = options.properties(flags["--user-tag-access"])
            proxmox.tag_policy.user_allow = access.get("user-allow", "free")
            proxmox.tag_policy.allow_list = tags.split(access.get("user-allow-list"))
        case ["ha-manager", "set", sid]:
            proxmox.ha.request_state(int(sid.removeprefix("vm:")), flags["--state"])
        case ["qm", "unlock", vm_id]:
            proxmox.vm(int(vm_id)).lock = None
        case ["qm", "set", vm_id] if flags.keys() == {"--protection"}:
            proxmox.vm(int(vm_id)).config["protection"] = flags["--protection"]
        case ["qm", "disk", "unlink", vm_id] if flags["--force"] == "1":
            for slot in flags["--idlist"].split(","):
                del proxmox.vm(int(vm_id)).config[slot]
        case ["qm", "start", vm_id]:
            proxmox.vm(int(vm_id)).start()
        case ["mv", config, "/etc/pve/qemu-server/"] if host:  # a link to this host's folder
            was, vm_id = re.fullmatch(
                r"/etc/pve/nodes/(.+)/qemu-server/(\d+).conf", config
            ).groups()
            assert proxmox.vm(int(vm_id)).host == was
            proxmox.vm(int(vm_id)).host = host
        case ["systemctl", "restart", "pvestatd"]:
            for host in proxmox.hosts.values():
                host.reports = True
        case _:
            raise NotImplementedError(command)
