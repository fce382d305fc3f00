"""The state behind the API, and the handles by which tests change it and look at it."""

import itertools
import re
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from urllib.parse import urlsplit

from ..site import authority, web
from ..site.network import Network
from ..stack_file import StackFile
from ..waiting import wait_until
from . import console, host_power
from .access import Token
from .boot import IdleMachine
from .errors import Refusal
from .ha import Ha
from .hosts import Bridge, Host
from .server import Handler
from .storages import disk_storage, file_storage
from .tags import TagPolicy
from .vm import Vm

FAULTS = ("500", "lock", "task")


@dataclass(frozen=True)
class Site:
    """Where the hosts stand, and what runs their VMs."""

    network: Network
    power_on_helper: Callable  # (hardware, seed, image), for a VM with an imported disk
    power_on_node: Callable  # (hardware)


@dataclass(frozen=True)
class Event:
    vm_id: int
    name: str
    action: str  # create, configure, resize, start, shutdown, stop, snapshot, migrate, destroy...
    detail: object


@dataclass
class Fault:
    request: str
    kind: str
    times: int
    log: tuple[str, ...]


class Proxmox:
    """Has the hosts, bridge, storages and pool that `stack` names.

    With a `site` it answers at the stack's endpoint. Without, it answers on loopback, needs no
    root, and its VMs are idle. Either way, reach it at `endpoint` with `token.text`, trusting
    `ca_file`. Tests change `hosts`, `storages`, `pools`, `vnets`, `custom_cpus`, `tag_policy`,
    `token` and `version` as they need.
    """

    def __init__(self, stack, directory, site=None):
        stack = stack if isinstance(stack, StackFile) else StackFile(stack)
        directory.mkdir(parents=True, exist_ok=True)
        self.directory, self.site = directory, site
        self.version = "9.2.11"
        self.vms = {}
        self._main_token, self.other_tokens = Token(self.vms), {}  # by user
        self.asking = threading.local()  # has the `token` of the request that a thread serves
        self.pci_mappings = {}  # by name, the host of each device
        self.vnets = {}
        self.custom_cpus = set()  # without "custom-"
        self.tag_policy = TagPolicy()
        self.lag = 10  # seconds until a change to a VM shows in /cluster/resources
        self.statistics_expire = 300  # seconds for which it lists a dead host's VMs as they were
        self.migration_seconds = 0.1
        self.replug_seconds = 3  # until a guest has set up a NIC that was replaced while it ran
        self.extra_votes = 0  # a QDevice has one
        self.patience = 5  # seconds of silence after which an upload is dropped
        self.hosts = {
            name: Host(name, {stack.bridge: Bridge(stack.mtu)})
            for name in [*stack.get("proxmox.hosts", ["pve"]), *stack.every("host")]
        }
        self.endpoint_host = next(iter(self.hosts))  # None is a proxy in front of all hosts
        for host, card in itertools.product(
            self.hosts.values(), itertools.chain(*stack.every("nics"))
        ):
            host.bridges[card["bridge"]] = Bridge(card.get("mtu", 1500))
        for_disks = ["local-lvm", *(s for s in stack.every("storage") if isinstance(s, str))]
        for_files = ["local", stack.get("proxmox.imageStorage", "local")]
        self.storages = {name: disk_storage(name) for name in for_disks}
        self.storages |= {name: file_storage(name) for name in for_files}
        for name in set(for_disks) & set(for_files):
            self.storages[name].content.add("images")
        self.pools = set(filter(None, [stack.get("proxmox.pool")]))
        self.ha = Ha(self)
        self.tasks = {}
        self.journal = []
        self.listeners = []  # each is called with every new Event
        self.requests = []  # such as "GET /version"
        self.lock = threading.RLock()
        self._faults = []
        self._races, self._held_tasks = {}, {}
        self._listen(stack.get("proxmox.endpoint"))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self._server.close()
        self.ha.close()
        for task in list(self.tasks.values()):
            task.wait(5)
        for vm in list(self.vms.values()):
            vm.cut_power()

    @property
    def token(self):
        return getattr(self.asking, "token", self._main_token)

    @property
    def tokens(self):
        return self._main_token, *self.other_tokens.values()

    def token_for(self, text):
        return next((token for token in self.tokens if token.text == text), None)

    # For tests.

    def vm(self, name_or_id):
        """Its `cut_power()`, `start()`, `shut_down()` and `destroy()` act behind Pulumi's back."""
        found = [vm for vm in list(self.vms.values()) if name_or_id in (vm.id, vm.name)]
        if len(found) != 1:
            raise LookupError(f"{len(found)} VMs are {name_or_id!r} among {self.vm_names}")
        return found[0]

    @property
    def vm_names(self):
        return sorted(vm.name for vm in list(self.vms.values()))

    def actions(self, name_or_id):
        """What has been done to a VM, and to earlier ones of its name or id, in order."""
        return [event.action for event in self.journal if name_or_id in (event.vm_id, event.name)]

    def files(self):
        """The ids of the ISOs and images on all hosts."""
        return sorted(
            {
                volume.id
                for storage in self.storages.values()
                for host in self.hosts
                for volume in storage.volumes(host).values()
                if volume.content != "images"
            }
        )

    def add_foreign_vm(self, vm_id, name, *, host=None, running=True, **config):
        """Someone else's VM. `config` holds Proxmox options, such as `memory` or `net0`."""
        vm = self.vms[vm_id] = Vm(self, vm_id, host or next(iter(self.hosts)))
        vm.config = {"name": name, **{option: str(value) for option, value in config.items()}}
        vm.machine = IdleMachine() if running else None
        return vm

    def cut_power(self, host):
        """The host and its guests die at once, and nobody is told."""
        host_power.cut_power(self, self.hosts[host])

    def shut_down(self, host, *, is_reboot=False):
        """The host shuts its guests down, and is off when this returns."""
        with self.ha.host_going_down(host, is_reboot=is_reboot):
            host_power.shut_down(self, self.hosts[host])

    def power_on(self, host):
        """The host is back, and starts the guests that are set to start at boot."""
        host_power.power_on(self, self.hosts[host])
        self.ha.host_is_back(host)

    def reboot(self, host, off_for=0):
        self.shut_down(host, is_reboot=True)
        time.sleep(off_for)
        self.power_on(host)

    def shell(self, line, host=None):
        """Run `pveum`, `pvesm` and the like as root on a host."""
        console.run(self, line, host)

    def fail(self, request, kind="500", *, times=1, log=()):
        """Spoil the next requests that match a pattern such as `POST .*/status/start`.

        500   the request is refused
        lock  a lock times out, in the task if the request starts one
        task  the task prints the lines of `log` and fails with the last
        """
        if str(kind) not in FAULTS:
            raise ValueError(f"{kind!r} is not one of {FAULTS}")
        self._faults.append(Fault(request, str(kind), times, tuple(log) or ("task failed",)))

    def just_before(self, request, act):
        """Have somebody else `act` once, when a request that matches has come and is not served."""
        self._races[request] = act

    def hold_task(self, kind, host, until):
        """The next task of that kind on that host, such as a `download`, takes until then."""
        self._held_tasks[kind, host] = until

    def clear_faults(self):
        self._faults.clear()

    # For the API.

    @property
    def release(self):
        return tuple(map(int, self.version.split(".")))

    @property
    def quorate(self):
        votes = sum(host.online for host in self.hosts.values()) + self.extra_votes
        return 2 * votes > len(self.hosts) + self.extra_votes

    @property
    def endpoint_is_up(self):
        return not self.endpoint_host or self.hosts[self.endpoint_host].online

    def require_quorum(self):
        if not self.quorate:
            raise Refusal("cluster not ready - no quorum?")

    def require_writable(self, file):
        """Without a quorum, /etc/pve is read-only."""
        if not self.quorate:
            raise Refusal(f"unable to open file '/etc/pve/{file}.tmp.1' - Permission denied")

    def set_endpoint_link(self, *, up):
        if self._namespace and up:
            self._namespace.ip("link", "set", "eth0", "up")
            self._namespace.ip("route", "replace", *self._default_route, "onlink")
        elif self._namespace:
            self._namespace.ip("link", "set", "eth0", "down")

    def bridge(self, host, name):
        return self.vnets.get(name) or self.hosts[host].bridges.get(name)

    def take_fault(self, request):
        with self.lock:
            for pattern in [each for each in self._races if re.fullmatch(each, request)]:
                self._races.pop(pattern)()
            for fault in self._faults:
                if fault.times and re.fullmatch(fault.request, request):
                    fault.times -= 1
                    return fault
        return None

    def wait_if_held(self, kind, host):
        if is_over := self._held_tasks.pop((kind, host), None):
            wait_until(is_over, f"the end of the hold on {kind}", 60)

    def record(self, vm, action, detail):
        self.journal.append(event := Event(vm.id, vm.name, action, detail))
        for listener in self.listeners:
            listener(event)

    def storage_on(self, host, name):
        if not (storage := self.storages.get(name)):
            raise Refusal(f"storage '{name}' does not exist")
        if not storage.enabled:
            raise Refusal(f"storage '{name}' is disabled")
        if not storage.is_on(host):
            raise Refusal(f"storage '{name}' is not available on node '{host}'")
        return storage

    def volume(self, host, volume_id):
        volumes = self.storage_on(host, volume_id.partition(":")[0]).volumes(host)
        if volume_id not in volumes:
            raise Refusal(f"volume '{volume_id}' does not exist")
        return volumes[volume_id]

    def _listen(self, endpoint):
        if self.site:
            url = urlsplit(endpoint if "//" in endpoint else f"//{endpoint}")
            name, port = url.hostname, url.port or 8006
            namespace = self.site.network.named_host("proxmox", name)
            self._default_route = namespace.ip("route", "show", "default").split()[:5]
            self.ca_file, tls = authority.CA_FILE, authority.server_context(name)
        else:
            name, port, namespace = "127.0.0.1", 0, None
            self.ca_file = authority.make_authority(self.directory)
            tls = authority.server_context(name, self.ca_file)
        self._namespace = namespace
        self._server = web.Server(namespace, port, Handler, self, tls)
        self.endpoint = f"https://{name}:{self._server.server_address[1]}/"
