"""What storage classes change in the steps of an update."""

import base64

from okd_infra.testing import providers
from tests.components import engine

STACK = "storage.fast.proxmox: local-lvm, finish: {snapshot: true, registry: claim}"


def test_the_driver_gets_the_cas_that_the_first_step_found(monkeypatch):
    usual = providers._result

    def result(step, *given):
        return usual(step, *given) | ({"authorities": "its CA"} if step == "check-hosts" else {})

    monkeypatch.setattr(providers, "_result", result)
    [driver] = engine.up(STACK).phase("converge")["addons"]["addons"]
    [secret] = (each for each in driver["first"] if each["kind"] == "Secret")
    assert base64.b64decode(secret["data"]["authorities.crt"]) == b"its CA"
