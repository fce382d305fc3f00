"""Random lives of one cluster: edits, each under some mishap, and what must hold after every one.

A seed fixes the choices. Where a kill lands also depends on the machine's speed.
"""

import json
import random
import re
import time
from contextlib import ExitStack, closing, contextmanager

from okd_infra.config.keys import new_private_key, public_half
from tests.lab import node_settings, recovery
from tests.lab.stored_data import StoredData
from tests.lab.support import Rehearsal
from tests.lab.test_key_rotation import machines_opened_by, set_new_key
from tests.testbed.okd.cluster.api import condition
from tests.testbed.site.authority import CA_FILE
from tests.testbed.waiting import wait_until

POOLS = {"a": "192.168.40.61", "b": "192.168.40.71"}
START = {
    "backup": {"schedule": "weekly", "keep": 99},
    "cluster.drainTimeout": "4s",
    "workers": {
        "a": {"count": 1, "firstIp": POOLS["a"]},
        "b": {"count": 0, "firstIp": POOLS["b"], "extraDisks": [{"size": "8GiB"}]},
    },
}
DOWNLOAD_FIRST = "okd-infra backup --scheduled"
ONCE_MORE = "run pulumi up once more"


@contextmanager
def installed(directory, members):
    with Rehearsal("minimal", directory, START | {"controlPlane.count": members}) as lab:
        lab.proxmox.add_foreign_vm(lab.plan.workers[0].vm_id - 1, "stranger")
        lab.up()
        try:
            with closing(node_settings.serve_proxy_and_mirror(lab)):
                yield lab
        finally:
            lab.proxmox.listeners.clear()


class History:
    def __init__(self, lab, seed):
        self.lab, self.log = lab, []
        self._random = random.Random(seed)
        self._kubeconfig = lab.outputs()["kubeconfig"]
        self._witnesses = {}  # by VM name: a pod that only a drain removes
        self._faults, self._disk_gib = [], 120
        self._helper_sizes = set()  # in GiB, that edits have given its disk
        self._doomed, self._clusters = set(), 1  # VMs that an operation may delete
        self._old_key = None  # while a new one waits
        self._login = self._motd = None  # as every node must have them
        self._data = StoredData(lab)
        lab.proxmox.listeners.append(self._witness)

    def step(self):
        """An edit, a mishap, and at times another edit before the user tries again."""
        self._post_witnesses()
        with ExitStack() as self._passing:
            self._choose(EDITS)()
            options = self._choose(MISHAPS)() or []
            self._assert_nothing_is_lost()
        # Beside a new key, an edit that takes something away would be refused.
        if self._random.random() < 0.2 and not self._old_key:
            self._choose(LASTING_EDITS)()
        self._note("up", *options)
        self._consent_as_told(*options)
        if ONCE_MORE in self.lab.up_as_told(*options):
            self.lab.up()
        self._assert_nothing_is_lost()
        self._assert_as_planned()
        if self._old_key:
            assert machines_opened_by(self.lab, self._old_key) == set()
            self._old_key = None

    def operate(self):
        """One of the verbs that work in phases. It may be killed, and is then run again."""
        lab = self.lab
        if not lab.okd.cluster.etcd:
            lab.okd.cluster.spread_etcd()
        self._post_witnesses()
        if command := self._choose(OPERATIONS)():
            # These are taken back afterwards, so any that was applied shows as a difference.
            with lab.edited({} if "reinstall" in command else self._edits_to_wait()):
                self._run(command)
        if "reinstall" in (command or ()):
            self._clusters, self._kubeconfig = len(lab.okd.clusters), lab.outputs()["kubeconfig"]
            self._data.forget_claims()
        self._doomed.clear()
        self._assert_nothing_is_lost()
        self._assert_as_planned()
        assert recovery.written(lab) <= {f"before-{number}" for number in range(len(self.log))}
        if lab.okd.cluster.etcd:
            lab.assert_etcd_is_whole()

    def _run(self, command):
        self._note(*command)
        with self.lab.no_vm_touched():
            if DOWNLOAD_FIRST in (question := self.lab.say(*command, "--dry-run", check=False)):
                self._data.download_backups()
                question = self.lab.say(*command, "--dry-run")
        assert "This was a dry run" in question, question
        self._data.assert_named(self._doomed, question)
        if self._random.random() < 0.6:
            run = self.lab.start_verb(*command)
            self._wait_to_kill(self._random.uniform(1, 12))
            run.kill()
            if self._is_lock_without_note():
                assert "first run: pulumi cancel" in self.lab.say(*command, check=False)
                self._note("pulumi cancel, as told")
                self.lab.pulumi("cancel")
        self.lab.say(*command)

    def _is_lock_without_note(self):
        """Our program writes the note. Pulumi locks before it runs that, and for a refresh."""
        notes = self.lab.workstation.home / ".pulumi/okd-infra-updates"
        locks = (self.lab.project.backend / ".pulumi/locks").rglob("*.json")
        pids = [json.loads(lock.read_text())["pid"] for lock in locks]
        return any(not [*notes.glob(f"*-{pid}")] for pid in pids)

    def _edits_to_wait(self):
        edits = {"workers.a.cores": 9, "helper.user": "usurper"}
        edits |= {"cluster.sshKeys": [_colleagues_key()], "cluster.proxy": self._other_proxy()}
        for pool in POOLS:
            edits |= {f"workers.{pool}.count": 0, f"workers.{pool}.deleteData": True}
        chosen = dict(self._random.sample(sorted(edits.items()), 4))
        self._note("let wait:", *chosen)
        return chosen

    def _consent_as_told(self, *options):
        """Does what a refusal asks for, in the name of a user who wants the edit."""
        for _ in range(len(POOLS) + 1):
            if not self._data.is_at_stake():
                return
            output = self.lab.up(*options, check=False)
            self._assert_nothing_is_lost()
            pools = re.findall(r"workers\.(\w+)\.deleteData", output) if output.returncode else []
            for pool in set(pools):
                self._set_delete_data(pool, True)
            if output.returncode and DOWNLOAD_FIRST in output:
                self._note("download the backups")
                self._data.download_backups()
            elif not pools:
                return

    # Operations. Each returns its command.

    def replace_machine(self):
        plan = self.lab.plan
        members = plan.control_plane if len(plan.control_plane) > 1 else ()
        name = self._random.choice([*plan.helpers, *plan.workers, *members]).name
        self._doomed.add(self.lab.vm_name(name))
        return "replace", name, "--yes"

    def lose_member(self):
        if len(members := self.lab.plan.control_plane) > 1:
            self._lose([self._random.choice(members)])
            self.lab.up("--refresh")

    def restore(self):
        recovery.write(self.lab, folder := f"before-{len(self.log)}")
        self.lab.say("backup", "--out", folder)
        recovery.write(self.lab, "after")
        members = self.lab.plan.control_plane
        self._lose(self._random.sample(members, self._random.randrange(len(members))))
        return "restore", folder, "--yes"

    def upgrade(self):
        recovery.publish(self.lab, f"4.21.0-okd-scos.{12 + len(self.log)}")
        return ("upgrade", "--yes")

    def reinstall(self):
        self._doomed.update(map(self.lab.plan.vm_name, self.lab.plan.nodes))
        self._witnesses.clear()
        return "reinstall", "--confirm", "okd"

    def _lose(self, members):
        for name in map(self.lab.plan.vm_name, members):
            self._note("lose", name)
            self._doomed.add(name)
            self._data.destroy_by_hand(name)

    # Edits that stay.

    def resize_pool(self):
        pool = self._random.choice([*POOLS])
        now = self._count(pool)
        self._edit(f"workers.{pool}.count", self._random.choice([n for n in range(3) if n != now]))

    def change_cores(self):
        self._edit(
            self._random.choice(["workers.a.cores", "helper.cores"]), self._random.randint(2, 6)
        )

    def grow_disks(self):
        self._disk_gib += 1
        self._edit("workers.a.disk", f"{self._disk_gib}GiB")

    def change_files(self):
        self._edit("network.ntpServers", [f"time{self._random.randrange(99)}.lab.example"])

    def change_finishing(self):
        self._edit("finish.registry", self._random.choice(["emptyDir", "removed"]))

    def retire_bootstrap(self):
        self._edit("bootstrap", False)

    def need_new_helper(self):
        self._edit("helper.user", f"keeper{self._random.randrange(99)}")

    def change_consent(self):
        pool = self._random.choice([*POOLS])
        self._set_delete_data(pool, not self.lab.plan.settings.workers[pool].delete_data)

    def change_node_keys(self):
        self._note("other cluster.sshKeys")
        self.lab.edit("cluster.sshKeys", [_colleagues_key()][: self._random.randrange(2)])

    def change_pull_secret(self):
        self._note("another pullSecret")
        self._login = node_settings.set_login(self.lab, len(self.log))

    def change_mirrors(self):
        is_on = not self.lab.plan.settings.cluster.image_mirrors
        self._note("add" if is_on else "remove", "a mirror and its CA")
        self.lab.edit("cluster.imageMirrors", [node_settings.MIRROR] if is_on else None)
        self.lab.edit("cluster.trustBundle", CA_FILE.read_text() if is_on else None)

    def change_image_cache(self):
        self._edit("helper.imageCache", not self.lab.plan.settings.helper.image_cache)
        self._helper_sizes.add(self.lab.plan.helpers[0].disk_gib)

    def change_proxy(self):
        self._edit("cluster.proxy", self._other_proxy())

    def change_manifests(self):
        self._motd = self._random.choice([None, f"motd-{len(self.log)}", f"news-{len(self.log)}"])
        self._note(f"a manifest for the motd {self._motd}")
        node_settings.set_motd(self.lab, self._motd)

    def _other_proxy(self):
        return None if self.lab.plan.settings.cluster.proxy else {"https": node_settings.PROXY}

    def rotate_key(self):
        self._note("a new sshPrivateKey")
        self._old_key = set_new_key(self.lab)

    def claim_volume(self):
        if workers := self.lab.plan.workers:
            self._note("claim a volume on", (worker := self._random.choice(workers)).name)
            self._data.claim(f"claim-{len(self.log)}", worker)

    def _set_delete_data(self, pool, is_given):
        self._edit(f"workers.{pool}.deleteData", is_given)
        self._data.note_consent()

    # Edits that are taken back.

    def move_workers(self):
        if self._count("a"):
            self._note("try workers.a.firstIp")
            self._passing.enter_context(self.lab.edited({"workers.a.firstIp": "192.168.40.101"}))

    def rename_cluster(self):
        self._note("try cluster.name")
        self._passing.enter_context(self.lab.edited({"cluster.name": "other"}))

    def remove_guarded_worker(self):
        if count := self._count("a"):
            self._note(f"try to remove a-{count}, whose drain is blocked")
            self.lab.run_pod(pod := f"guarded-{len(self.log)}", f"a-{count}", is_guarded=True)
            self._witnesses[self.lab.vm_name(f"a-{count}")] = pod
            self._passing.callback(self.lab.okd.api.delete, "PodDisruptionBudget", pod, "default")
            self._passing.enter_context(self.lab.edited({"workers.a.count": count - 1}))

    # Mishaps. Each returns the options with which the docs say to run the next update.

    def nothing(self):
        pass

    def kill(self):
        update = self.lab.start_up()
        self._wait_to_kill(self._random.uniform(1.5, 7))
        self.lab.kill(update)
        self.lab.say("repair", check=False)  # it fails while the helper is away, and says so

    def target(self):
        options = ["--target-dependents"] * self._random.randrange(2)
        self._try("--target", self._any_urn(lambda resource: resource["custom"]), *options)
        self.lab.mend_old_engines_state()

    def replace(self):
        self._try("--replace", self._any_urn(lambda resource: "VmLegacy" in resource["type"]))

    def refresh(self):
        self._try("--refresh")

    def proxmox_fails(self):
        request = self._random.choice(["POST .*/qemu", "POST .*/start", "PUT .*", "DELETE .*"])
        self._note(f"Proxmox fails {request}")
        self.lab.proxmox.fail(request, "500", times=99)
        self._try(*["--continue-on-error"] * self._random.randrange(2))
        self.lab.proxmox.clear_faults()

    def lose_vm(self):
        spare = [name for name in self.lab.proxmox.vm_names if not _is_untouchable(name)]
        self._note("lose", name := self._random.choice(spare))
        self._witnesses.pop(name, None)
        self._data.destroy_by_hand(name)
        return ["--refresh"]

    # What must hold.

    def _witness(self, event):
        """Called before Proxmox acts, and so while the Node can still tell."""
        if event.action not in ("stop", "destroy"):
            return
        pod = self._witnesses.get(event.name)
        if event.action == "destroy" and event.name not in self._doomed:
            self._faults += self._data.lost_without_consent(event.name)
        if _is_untouchable(event.name) and event.name not in self._doomed:
            self._faults.append(f"{event.action} of {event.name}")
        elif pod and self.lab.okd.api.get("Pod", pod, "default"):
            self._faults.append(f"{event.action} of {event.name}, which was not drained")

    def _assert_nothing_is_lost(self):
        lab = self.lab
        assert self._faults == []
        assert lab.proxmox.actions("stranger") == []
        assert len(lab.okd.clusters) == self._clusters

    def _assert_as_planned(self):
        lab, plan = self.lab, self.lab.plan
        assert {*lab.proxmox.vm_names} == {"stranger", *map(plan.vm_name, plan.vms)}
        for machine in plan.vms:
            vm = lab.vm(machine.name)
            assert vm.running, machine.name
            assert vm.next_config["cores"] == str(machine.cores), machine.name
            # A disk cannot shrink, so the helper's stays as large as the image cache made it.
            sizes = {machine.disk_gib, *(self._helper_sizes if machine.role == "helper" else ())}
            assert int(re.search(r"size=(\d+)G", vm.config["scsi0"])[1]) in sizes, machine.name

        def nodes():
            return {
                node["metadata"]["name"]: condition(node, "Ready")
                and not node["spec"].get("unschedulable")
                for node in lab.okd.api.list("Node")
            }

        wanted = {machine.name: True for machine in plan.control_plane + plan.workers}
        wait_until(lambda: nodes() == wanted, "the planned nodes, and only those, to serve", 30)
        assert lab.outputs()["kubeconfig"] == self._kubeconfig
        assert lab.say("ssh", "helper", "--", "whoami").strip() == plan.settings.helper.user
        node_settings.assert_on_every_node(lab, login=self._login, motd=self._motd)
        self._data.assert_kept()

    def _post_witnesses(self):
        for worker in self.lab.plan.workers:
            vm = self.lab.vm_name(worker.name)
            if not (
                vm in self._witnesses
                and self.lab.okd.api.get("Pod", self._witnesses[vm], "default")
            ):
                self._witnesses[vm] = f"witness-{worker.name}-{len(self.log)}"
                self.lab.run_pod(self._witnesses[vm], worker.name)

    def _wait_to_kill(self, seconds):
        self._note(f"kill after {seconds:.1f} s")
        time.sleep(seconds)

    def _choose(self, weights):
        [name] = self._random.choices([*weights], [*weights.values()])
        return getattr(self, name)

    def _count(self, pool):
        return sum(worker.pool == pool for worker in self.lab.plan.workers)

    def _any_urn(self, fits):
        return self._random.choice(
            sorted(r["urn"] for r in self.lab.state()["resources"] if fits(r))
        )

    def _edit(self, key, value):
        self._note(f"{key}: {value}")
        self.lab.edit(key, value)

    def _try(self, *options):
        self._note("try up", *(option.rpartition("::")[2] for option in options))
        assert "Traceback" not in self.lab.up(*options, check=False)

    def _note(self, *words):
        self.log.append(line := " ".join(words))
        print(time.strftime("%T"), line, flush=True)


def _colleagues_key():
    return f"{public_half(new_private_key())} colleague"


def _is_untouchable(vm_name):
    return vm_name == "stranger" or "control-plane" in vm_name


LASTING_EDITS = {
    "resize_pool": 8,
    "change_cores": 2,
    "grow_disks": 2,
    "change_files": 2,
    "change_finishing": 1,
    "retire_bootstrap": 1,
    "need_new_helper": 1,
    "change_consent": 2,
    "change_node_keys": 2,
    "change_pull_secret": 1,
    "change_mirrors": 1,
    "change_image_cache": 1,
    "change_proxy": 1,
    "change_manifests": 2,
}
EDITS = LASTING_EDITS | {
    "claim_volume": 4,
    "rotate_key": 2,
    "move_workers": 1,
    "rename_cluster": 1,
    "remove_guarded_worker": 3,
}
OPERATIONS = {"replace_machine": 4, "lose_member": 2, "restore": 3, "upgrade": 2, "reinstall": 1}
MISHAPS = {
    "nothing": 1,
    "kill": 4,
    "target": 3,
    "replace": 3,
    "refresh": 1,
    "proxmox_fails": 2,
    "lose_vm": 2,
}
