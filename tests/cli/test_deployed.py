"""The commands, with the real Pulumi and a state that the program made against mocks."""

import json

import pytest
import yaml
from typer.main import get_command

from okd_infra import Cluster
from okd_infra.cli.commands import command_line
from okd_infra.engine.internals import revealed
from tests.cli.terminal import okd_infra, run
from tests.components import engine
from tests.stacks import settings
from tests.testbed import tools

OWN_DNS = "dns: {mode: external, servers: [192.168.7.2]}, loadBalancer.mode: dns, bootstrap: true"
OTHER = settings("cluster.name: east, network.cidr: 192.168.8.0/24, workers.coded.count: 1")


class Stack:
    def __init__(self, folder):
        self.folder = folder
        (folder / "Pulumi.yaml").write_text("name: okd-infra\nruntime: python\n")
        (folder / "backend").mkdir()
        self.variables = {
            "PULUMI_BACKEND_URL": (folder / "backend").as_uri(),
            "PULUMI_CONFIG_PASSPHRASE": "words",
        }
        self._pulumi("stack", "init", "lab")

    def edit(self, changes):
        file = self.folder / "Pulumi.lab.yaml"
        config = {f"okd-infra:{k}": v for k, v in (settings(changes) | engine.SECRETS).items()}
        file.write_text(yaml.safe_dump(yaml.safe_load(file.read_text()) | {"config": config}))

    def hold(self, update):
        salt = yaml.safe_load((self.folder / "Pulumi.lab.yaml").read_text())["encryptionsalt"]
        provider = {"type": "passphrase", "state": {"salt": salt}}
        whole = {"version": 3, "deployment": {"secrets_providers": provider}}
        root = "urn:pulumi:lab::okd-infra::pulumi:pulumi:Stack::okd-infra-lab"
        whole["deployment"]["resources"] = [
            {"urn": root, "type": "pulumi:pulumi:Stack", "outputs": _saved(update.sent_outputs)},
            *(
                {"urn": r.urn, "type": r.type, "inputs": _saved(r.sent), "outputs": r.outputs}
                | {"parent": r.options.parent if "$" in r.urn else root}
                for r in update.resources.values()
                if not r.type.startswith("pulumi:")
            ),
        ]
        (self.folder / "state.json").write_text(json.dumps(whole))
        self._pulumi("stack", "import", "--file", "state.json")

    def say(self, *words, **variables):
        return okd_infra(self.folder, *words, **self.variables | variables)

    def _pulumi(self, *words):
        done = run(["pulumi", "--non-interactive", *words], self.folder, **self.variables)
        assert done.returncode == 0, done.stderr
        return done.stdout


def _saved(values):
    def secret(value):
        signature = {key: item for key, item in value.items() if key != "value"}
        return signature | {"plaintext": json.dumps(revealed(value))}

    return {key: secret(v) if engine.is_secret(v) else v for key, v in values.items()}


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    tools.require("pulumi")
    return Stack(tmp_path_factory.mktemp("project"))


def test_render_agrees_with_up_once_a_compact_cluster_has_gained_workers(stack):
    def ingress(**variables):
        done = stack.say("render", "--out", "out", **variables)
        assert done.returncode == 0, done.stderr
        zones = (stack.folder / "out").rglob("*.zone")
        lines = [line for zone in zones for line in zone.read_text().splitlines()]
        return {line.split()[-1] for line in lines if "*.apps" in line}, done.stderr

    grown, compact = f"{OWN_DNS}, workers.a.count: 2", engine.up(OWN_DNS)
    detailed = engine.up(
        grown, after=compact, program=lambda: Cluster("cluster").export(details=True)
    )
    records = detailed.outputs["dnsRecords"]
    demanded = {record.split()[-1] for record in records if record.startswith("*.apps")}
    stack.hold(compact)
    stack.edit(grown)
    assert ingress()[0] == demanded

    without_state, said = ingress(PULUMI_CONFIG_PASSPHRASE="wrong")
    assert without_state < demanded
    assert "this is for a new cluster" in said


def test_of_two_clusters_none_is_guessed(stack):
    def program():
        Cluster("first")
        Cluster("second", OTHER)

    update = engine.up(program=program)
    for name in ("first", "second"):
        output = update.sent_outputs[f"okdInfra:{name}"]
        output["value"] = output["value"].replace("the-admin-kubeconfig", f"that of {name}")
    stack.hold(update)
    stack.edit("")

    refused = stack.say("kubeconfig")
    assert refused.returncode == 2
    assert "use --cluster with one of: first, second" in refused.stderr
    assert "no Cluster named third" in stack.say("backup", "--cluster", "third").stderr
    for name, whose in (("first", "first"), ("east", "second")):
        stack.say("kubeconfig", "--cluster", name, "--out", name)
        assert f"that of {whose}" in (stack.folder / name).read_text()
    planned = json.loads(stack.say("plan", "--json", "--cluster", "second").stdout)["machines"]
    assert (planned[-1]["name"], planned[-1]["ip"][:10]) == ("coded-1", "192.168.8.")


def test_every_command_takes_cluster():
    for name, command in get_command(command_line()).commands.items():
        if name != "acceptance":  # which refuses a program with several
            assert any("--cluster" in option.opts for option in command.params), name
