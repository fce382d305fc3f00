"""The main job from end to end: up, the flag, a new key, backup, restore, upgrade and destroy."""

import pytest

from okd_infra.config.keys import new_private_key, public_half
from tests.lab import extras, recovery
from tests.lab.recovery import write, written

pytestmark = [pytest.mark.lab, pytest.mark.soak]
NEXT = {"standard": "4.22.0-okd-scos.7", "single-node": "5.0.0-okd-scos.4"}
GRANT = """\
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: former},
 roleRef: {kind: ClusterRole, name: cluster-admin}, subjects: [{kind: User, name: ada}]}
"""


def ssh_keys(lab, name):
    is_helper = lab.plan.machine(name).role == "helper"
    path = ".ssh/authorized_keys" if is_helper else ".ssh/authorized_keys.d/ignition"
    return lab.say("ssh", name, "--", "cat", path)


@pytest.mark.parametrize("example", NEXT)
def test_a_cluster_is_kept_with_no_vm_replaced(example, tmp_path):
    with recovery.with_real_etcd(example, tmp_path, {"backup": {"keep": 2}}) as lab:
        old, new = lab.secrets["sshPrivateKey"], new_private_key()
        with lab.no_vm_touched():
            write(lab, "saved")
            extras.write(lab, {"former/grant.yaml": GRANT})
            with lab.edited({"addons.former.manifests": "former"}):
                lab.up()
                lab.say("backup", "--out", "saved")
            lab.up()
            lab.set_secret("sshPrivateKey", new)
            if lab.jump_host:
                assert "add the public key of sshPrivateKey there" in lab.failed_up()
                lab.jump_host.replace_key(public_half(new))
            lab.up()

            write(lab, "later")
            lab.say("restore", "saved", "--yes")
            assert {"saved", "later"} & written(lab) == {"saved"}
            assert lab.okd.api.get("ClusterRoleBinding", "former") is None
            for machine in lab.plan.machines:
                listed = ssh_keys(lab, machine.name)
                assert public_half(new) in listed and public_half(old) not in listed

            recovery.publish(lab, NEXT[example])
            lab.say("upgrade", "--yes", "--allow-not-recommended", "--force")
            assert lab.status()["version"] == NEXT[example]
            write(lab, "upgraded")
            lab.say("restore", "latest", "--yes")
            assert "upgraded" not in written(lab)
        lab.up("--expect-no-changes")
        lab.assert_destroy_leaves_nothing()
