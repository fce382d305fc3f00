"""What the rehearsals of recovery have in common."""

from contextlib import contextmanager

from tests.lab.support import Rehearsal
from tests.testbed.okd.cluster.api import resource

MEMBERS = "control-plane-1", "control-plane-2", "control-plane-3"
NAS = "192.168.40.5"
NEXT, NEXT_MINOR = "4.21.0-okd-scos.12", "4.22.0-okd-scos.7"


@contextmanager
def with_real_etcd(example, directory, changes=()):
    with Rehearsal(example, directory, changes) as lab:
        lab.up()
        if lab.plan.machine("bootstrap"):
            lab.edit("bootstrap", False)
            lab.up()
        lab.okd.cluster.spread_etcd()
        yield lab


def write(lab, name):
    lab.okd.api.create(resource("ConfigMap", name, "default"))


def written(lab):
    return {found["metadata"]["name"] for found in lab.okd.api.list("ConfigMap", "default")}


def lose(lab, *names):
    for name in names:
        lab.vm(name).destroy()
    lab.expect_new_vms(*names)


def converge_again(lab):
    """Runs every task of CONVERGE, as if its inputs had changed."""
    lab.ssh(lab.helper, "sudo rm /var/lib/okd-infra/journal/converge.json")
    lab.up("--replace", lab.urn("cluster-converge"))


def export(lab):
    (folder := lab.network.nas / NAS / "tank/backup").mkdir(parents=True, exist_ok=True)
    return folder


def publish(lab, version):
    lab.okd.publish(version)
    lab.okd.cluster.wake()
    lab.edit("cluster.version", version)
