import json

import pytest
import yaml
from jsonschema import Draft7Validator

from tests.reference import CHECKOUT, generated
from tests.stacks import EXAMPLES, settings

SCHEMA = json.loads((CHECKOUT / "stack.schema.json").read_text())


def errors(document):
    return [error.message for error in Draft7Validator(SCHEMA).iter_errors(document)]


def stack(changes):
    return {"config": {f"okd-infra:{key}": value for key, value in settings(changes).items()}}


def test_the_page_and_the_schema_match_the_models():
    for path, content in generated().items():
        assert path.read_text() == content, "run: python -m tests.reference"


def test_the_schema_is_one():
    Draft7Validator.check_schema(SCHEMA)


@pytest.mark.parametrize("path", [*EXAMPLES, *CHECKOUT.glob("Pulumi.*.yaml")], ids=lambda p: p.name)
def test_every_example_fits_the_schema(path):
    assert errors(yaml.safe_load(path.read_text())) == []


def test_the_schema_takes_what_pulumi_writes():
    document = stack("bootstrap: 'false', proxmoxToken: {secure: x}, controlPlane.count: '3'")
    document["config"]["pulumi:tags"] = {"team": "lab"}
    assert errors({**document, "encryptionsalt": "v1:x"}) == []


@pytest.mark.parametrize(
    "mistake",
    [
        "controlPlane.memroy: 16GiB",
        "helpr: {}",
        "helper.memory: 16",
        "cluster.version: 4.20",
        "cluster.installer: ipi",
        "proxmox.vlan: 4095",
        "network: {}",
        "workers.a.nodes: [{ip: 192.168.7.9}]",
    ],
)
def test_the_schema_marks_a_mistake(mistake):
    assert len(errors(stack(mistake))) == 1
