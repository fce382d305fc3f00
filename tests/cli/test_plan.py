import json
import os
import subprocess

from tests.cli.terminal import COMMAND, environment, okd_infra
from tests.stacks import EXAMPLES

ROUND_ROBIN = ("--config-file", EXAMPLES[0].with_stem("round-robin"))


def test_the_table_has_each_machine_and_the_totals(tmp_path):
    lines = okd_infra(tmp_path, "plan", *ROUND_ROBIN).stdout.splitlines()
    assert [" ".join(line.split()) for line in lines[:1] + lines[-5:]] == [
        "NAME ROLE IP MAC VM ID HOST CORES MEMORY DISK",
        "worker1 worker 192.168.126.105 02:6E:7D:6E:A7:D1 562506105 pve 2 8 GiB 120+200 GiB",
        "",
        "HOST VMS CORES MEMORY DISK",
        "pve 7 22 68 GiB 1160 GiB",
        "without bootstrap 6 18 56 GiB 1040 GiB",
    ]


def test_json_stays_apart_from_warnings(tmp_path):
    result = okd_infra(tmp_path, "plan", "--json", *ROUND_ROBIN)
    assert "2 warnings" in result.stderr
    assert json.loads(result.stdout)["machines"][2] == {
        "name": "master0",
        "role": "control-plane",
        "ip": "192.168.126.101",
        "mac": "02:A1:55:4A:80:65",
        "vmId": 562506101,
        "host": "pve",
        "cores": 4,
        "memoryMiB": 12288,
        "diskGiB": 120,
    }


def test_a_closed_pipe_is_quiet(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    command = [*COMMAND, "plan", "--config-file", EXAMPLES[0]]
    with os.fdopen(writer) as pipe:
        result = subprocess.run(
            command, env=environment(tmp_path), stdout=pipe, stderr=subprocess.PIPE, timeout=60
        )
    assert result.stderr == b""
