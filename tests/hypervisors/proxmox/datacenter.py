"""A plan and a stand-in Proxmox on loopback, for tests that follow what `doctor` advises."""

from okd_infra.errors import UserError
from okd_infra.hypervisors.proxmox.api import Api
from okd_infra.hypervisors.proxmox.client import Proxmox
from okd_infra.hypervisors.proxmox.host_checks import check_hosts
from okd_infra.remote.access import Access

VERSIONS = ("8.4.21", "9.2.11")


class Lab:
    def __init__(self, server, plan):
        self.server, self.plan, self.host = server, plan, next(iter(server.hosts.values()))

    @property
    def api(self):
        return Proxmox(self.server.endpoint, self.server.token.text, insecure=True)

    @property
    def access(self):
        access = Access(self.plan, self.server.token.text, "no key")
        access.hypervisor.login.update(endpoint=self.server.endpoint, insecure=True)
        return access

    def findings(self, **options):
        return check_hosts(self.plan, self.api, **options)

    def faults(self, **options):
        return [finding for finding in self.findings(**options) if finding.level != "ok"]

    def levels(self, **options):
        return [(finding.check, finding.level) for finding in self.faults(**options)]

    def follow(self, finding):
        """Runs the line that a fix ends with."""
        self.server.shell(finding.fix.partition("run on ")[2].partition(": ")[2])

    def create_own_vms(self, plan=None, *, running=True):
        """Behind the API's back."""
        plan = plan or self.plan
        for m in plan.vms:
            config = _config(plan, m)
            self.server.add_foreign_vm(m.vm_id, host=m.host, running=running, **config)

    def refusal(self, machine=None):
        """Why the token cannot make and start a planned VM as the provider would, if it cannot."""
        machine, settings = machine or self.plan.nodes[-1], self.plan.settings.proxmox
        config = _config(self.plan, machine) | {"vmid": machine.vm_id, "pool": settings.pool}
        config["startup"] = "order=2" if settings.start_order else None
        api = Api(self.server.endpoint, self.server.token.text, insecure=True)
        try:
            api.change("create", lambda: api.send("post", "nodes", machine.host, "qemu", **config))
            start = ("nodes", machine.host, "qemu", machine.vm_id, "status", "start")
            api.change("start", lambda: api.send("post", *start))
        except UserError as error:
            return str(error)
        finally:
            if made := self.server.vms.get(machine.vm_id):
                made.destroy()
        return None


def _config(plan, machine):
    settings = plan.settings.proxmox
    nic = f"virtio={machine.mac},bridge={settings.bridge},mtu={plan.settings.network.mtu}"
    return {
        "name": plan.vm_name(machine),
        "description": f"{machine.fqdn} at {machine.ip}. Managed by okd-infra.\nMore.",
        "tags": f"okd-infra;{plan.tag};{machine.role}",
        "agent": "enabled=1",
        "memory": machine.memory_mib,
        "cpu": settings.cpu_type,
        "net0": f"{nic},tag={settings.vlan}" if settings.vlan else nic,
    }
