"""What a Pulumi user expects to pass: Outputs, a provider, and arguments that an editor knows."""

import subprocess
import sys

import pulumi
import pulumi_proxmoxve as proxmox
import pytest
from pulumi_command import local

from okd_infra import Cluster, OkdNode, Site
from okd_infra.config.keys import new_private_key, public_half
from okd_infra.hypervisors.owner_tags import Guest
from tests.components import engine
from tests.components.engine import IMAGE, VM, attempt, up
from tests.stacks import settings
from tests.testbed.tools import CHECKOUT

KEY, TOKEN = new_private_key(), "code@pve!infra=from-an-output"


def unknown():
    async def value(answer):
        return answer

    return pulumi.Output(set(), value(None), value(False))


def test_secrets_may_be_outputs_whose_source_outlasts_the_vms():
    def program():
        vault = local.Command("vault")
        given = {
            "sshPrivateKey": pulumi.Output.secret(vault.id.apply(lambda _: KEY)),
            "proxmoxToken": pulumi.Output.secret(TOKEN),
            "finish": {"admins": ["ada"]},
            "adminPasswords": {"ada": pulumi.Output.secret("her password")},
        }
        Cluster("cluster", given)

    update = up(program=program)
    seed = update["cluster-helper-vm"].inputs["initialization"]
    assert seed["userAccount"]["keys"] == [public_half(KEY)]
    assert update["cluster-proxmox"].inputs["apiToken"] == TOKEN
    assert update.phase("converge")["finish"]["steps"]["passwords"] == {"ada": "her password"}
    assert "vault" in update.before("cluster-helper-vm")
    shown = "".join(engine.plain_text(resource.sent) for resource in update.resources.values())
    assert not any(secret in shown for secret in ("PRIVATE KEY", TOKEN, "her password"))


def test_a_preview_does_without_the_secrets_that_its_update_makes():
    def program():
        given = {key: unknown() for key in ("sshPrivateKey", "proxmoxToken", "pullSecret")}
        Cluster("cluster", given | {"adminPasswords": {"ada": unknown()}})

    assert len(up("finish.admins: [ada]", program=program, preview=True).of(VM)) == 5
    assert "sshPrivateKey: is an Output" in str(attempt(settings(), program=program).error)


def test_any_other_setting_must_be_known_in_a_preview():
    def program():
        Cluster("cluster", {"workers": {"app": {"count": unknown()}}})

    refused = attempt(settings(), program=program, preview=True)
    assert "workers.app.count: is an Output that has no value yet" in str(refused.error)


def options(name="mine"):
    return pulumi.ResourceOptions(providers=[proxmox.Provider(name, endpoint="https://other")])


def with_provider():
    Cluster("cluster", opts=options()).export()


def providers(update):
    return {resource.options.provider.split("::")[-2] for resource in update.of(VM, IMAGE)}


def as_it_left_proxmox(update):
    guests = [
        {"vm_id": int(vm["vmId"]), "host": vm["nodeName"], "is_running": True}
        | {key: vm[key] for key in ("name", "tags", "description")}
        | {"mac": vm["networkDevices"][0]["macAddress"]}
        for vm in (resource.inputs for resource in update.of(VM))
    ]
    return {"_find_guests": {guest["vm_id"]: Guest(**guest) for guest in guests}}


def test_the_provider_in_opts_makes_the_vms_and_the_image():
    first = up(program=with_provider)
    assert providers(first) == {"mine"}
    assert "cluster-proxmox" not in first.resources
    again = up(program=with_provider, after=first, answers=as_it_left_proxmox(first))
    assert providers(again) == {"mine"}
    alone = up(program=lambda: OkdNode("spare", Site.load(), "bootstrap", opts=options()))
    assert providers(alone) == {"mine"}


def test_vms_that_were_made_without_it_keep_theirs():
    first = up()
    update = up(program=with_provider, after=first, answers=as_it_left_proxmox(first))
    assert providers(update) == {"cluster-proxmox"}
    assert "made without the provider in opts" in "".join(update.warnings)


def test_vms_that_were_made_with_it_are_not_replaced_when_it_goes():
    first = up(program=with_provider)
    refused = attempt(settings(), after=first, answers=as_it_left_proxmox(first))
    assert "give that provider again" in str(refused.error)
    assert not refused.of(VM, IMAGE)


@pytest.mark.parametrize(
    "edit", [{"ip": "192.168.7.91"}, {"mac": "02:00:00:00:00:09"}, {"vmId": 901}]
)
def test_a_worker_that_no_record_has_yet_cannot_be_moved(edit):
    node = {"name": "late", "ip": "192.168.7.90", "vmId": 900, "mac": "02:00:00:00:00:08"}
    installed = up()
    killed = up({"workers.a.nodes": [node]}, after=installed)
    answers = as_it_left_proxmox(killed)
    assert up({"workers.a.nodes": [node]}, after=installed, answers=answers).of(VM)

    moved = attempt(settings({"workers.a.nodes": [node | edit]}), after=installed, answers=answers)
    assert f"workers.a.nodes[0].{next(iter(edit))}: gives late the" in str(moved.error)
    assert not moved.of(VM)


def test_a_type_checker_knows_the_settings(tmp_path):
    program = tmp_path / "program.py"
    program.write_text(
        "import pulumi\n"
        "from okd_infra import Cluster, ClusterArgs\n"
        'token = pulumi.Config().require_secret("token")\n'
        'right: ClusterArgs = {"workers": {"a": {"count": 2}}, "proxmoxToken": token}\n'
        'wrong: ClusterArgs = {"controlPlane": {"memroy": "16GiB"}}\n'
        'Cluster("cluster", right)\n'
    )
    mypy = [sys.executable, "-m", "mypy", str(program)]
    found = subprocess.run(mypy, cwd=CHECKOUT, capture_output=True, text=True).stdout
    [error] = [line for line in found.splitlines() if ": error:" in line]
    assert "program.py:5" in error and "memroy" in error
