import json
import os
import subprocess

import pytest

from okd_infra.config.stackfile import Document, from_pulumi, read_stack_file
from okd_infra.errors import ConfigError, report
from okd_infra.plan.load import load
from tests.stacks import EXAMPLES, problems_of
from tests.testbed import tools

MINIMAL = """\
config:
  okd-infra:cluster: {name: okd, baseDomain: lab.test, version: 4.21.0-okd-scos.11}
  okd-infra:proxmox: {endpoint: pve}
  okd-infra:network: {cidr: 192.168.7.0/24}
"""
TRICKY = f"""{MINIMAL}\
  bootstrap: "false"
  okd-infra:config:protect: yes
  okd-infra:helper:
    mac: 52:54:00:12:34:56
    name: no
    user: !!str true
    cores: "3"
    host:
  okd-infra:bootstrapNode: '{{"mac": 525400123457}}'
  okd-infra:dns:
  okd-infra:controlPlane: &big
    memory: 32 GB
    count: 3.0
  okd-infra:workers:
    Compute: {{count: 1, !!merge <<: *big}}
    on: {{<<: [*big], firstIp: 192.168.7.200}}
  pulumi:tags: {{team: lab}}
"""
SCALARS = """4.20 5.0 010 089 0o17 0x1F 0b11 1e3 1_000 +5 -0 .5 5. 1e400 1e20 1e21 _1 = ~ null
    yes no off y True TRUE tRue 52:54:00:12:34:56 525400123456 020000000010 020000000089
    5254001234E2 12345678901234567 16G '4.20' "true" """
ALIAS_BOMB = "  okd-infra:a0: &a0 [x]\n" + "".join(
    f"  okd-infra:a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 10)}]\n" for n in range(9)
)


@pytest.fixture
def file(tmp_path):
    return tmp_path / "Pulumi.lab.yaml"


def said_of(file, content):
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    try:
        problems = problems_of(read_stack_file(file))
    except ConfigError as error:
        problems = error.problems
    return [line.strip() for line in report("", problems).splitlines()[1::2]]


@pytest.mark.parametrize(
    ("added", "message"),
    [
        ("\tx: 1", "is not valid YAML: found character that cannot start any token (line 5)"),
        ("  okd-infra:network: {}", "okd-infra:network: is given twice (line 5)"),
        ("  network: {}", "network: is given twice (line 5)"),
        ("  okd_infra:dns: {}", "okd_infra:dns: is misspelt (line 5)"),
        ("  okd-infra:dns.mode: helper", "dns.mode: unknown setting (line 5)"),
        ("  okd-infra:protect: !maybe yes", "has a YAML tag, a word that starts with ! (line 5)"),
        ("---\nconfig: {}", "has a second YAML document, which Pulumi ignores (line 6)"),
        ("  okd-infra:a: &a [*a]", "nests deeper than the limit of 20 levels (line 5)"),
        ("  x: " + "[" * 30, "nests deeper than the limit of 20 levels (line 5)"),
        (ALIAS_BOMB, "expands past the limit of 100,000 values or 4 MiB (line 5)"),
        ("#" * 1024**2, "is larger than the limit of 1 MiB"),
        (
            "  okd-infra:workers:\n    Big:\n      count: 1\n      firstIp: 10.0.0.1",
            "workers.big.firstIp: 10.0.0.1 is outside network.cidr 192.168.7.0/24 (line 8)",
        ),
        (
            "  okd-infra:workers:\n    Big:\n      cuont: 1",
            "workers.Big.cuont: unknown setting (line 7)",
        ),
        (
            "  okd-infra:helper: {name: 2024-01-01}",
            "helper.name: Pulumi reads this as a date or a number that it cannot keep as written "
            "(line 5)",
        ),
        (
            "  okd-infra:helper: {vmId: 0400}",
            "warning: helper.vmId: YAML reads this as a number in another notation: "
            "010 is 8, and 1e3 is 1000 (line 5)",
        ),
        (
            "  okd-infra:helper: {mac: 020000000010}",
            "helper.mac: YAML read this MAC address as the number 2147483656 (line 5)",
        ),
        (
            "  okd-infra:helper: {ip: {secure: x}}",
            "warning: helper.ip: is encrypted, so it cannot be read offline (line 5)",
        ),
        (
            "  okd-infra:helper: {secure: x}",
            "warning: helper: is encrypted, so it cannot be read offline (line 5)",
        ),
        (
            "  okd-infra:proxmoxToken: a@pve!b=c",
            "warning: proxmoxToken: is stored without encryption (line 5)",
        ),
        (
            "  okd-infra:adminPasswords:\n    ann: {secure: x}\n    bob: hunter2hunter2",
            "warning: adminPasswords.bob: is stored without encryption (line 7)",
        ),
        (
            "  okd-infra:adminPasswords: {bob:hunter2hunter2}",
            "adminPasswords: has an entry that is not a name with a password (line 5)",
        ),
        (
            """  okd-infra:dns: '{"mode": "helper", "mode": "external"}'""",
            "okd-infra:dns: has a key twice in its JSON (line 5)",
        ),
    ],
    ids=lambda text: text.strip()[:30],
)
def test_a_fault_of_the_file_is_told_once_with_its_line(file, added, message):
    assert said_of(file, f"{MINIMAL}{added}\n") == [message]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "has no settings under config:"),
        (b"- a\n", "has no settings under config:"),
        (b"\n# caf\xe9\n", "is not UTF-8 text, at line 2"),
    ],
)
def test_what_is_no_stack_file(file, content, message):
    assert said_of(file, content) == [message]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (MINIMAL.replace("  okd-infra:network", "\tokd-infra:network"), "a tab"),
        (f"{MINIMAL}  okd-infra:helper:\n    os:\xa0rocky\n    cores: 2\n", "non-breaking space"),
        (f"```yaml\n{MINIMAL}```\n", "``` lines"),
    ],
    ids=["tab", "nbsp", "fence"],
)
def test_damage_from_pasting_is_named(file, content, cause):
    file.write_text(content)
    with pytest.raises(ConfigError, match=cause):
        read_stack_file(file)


def test_encrypted_values_need_no_key(file):
    content = MINIMAL.replace("pve", "{secure: x}").replace(
        "name: okd", "name: okd, trustBundle: {secure: x}, proxy: {http: {secure: x}}"
    )
    content += "  okd-infra:sshPrivateKey: {secure: x}\n"
    content += "  okd-infra:adminPasswords: {ann: {secure: x}}\n"
    content += "  okd-infra:pullSecret: {secure: x}\n"
    assert said_of(file, content) == []


def test_manifests_are_read_beside_the_stack_file(file):
    folder = file.with_name("extra")
    folder.mkdir()
    manifest = '{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "a"}}'
    for name, text in {"a.json": manifest, "README.md": "", "._a.yaml": "\0"}.items():
        (folder / name).write_text(text)
    content = MINIMAL.replace("name: okd", "name: okd, manifests: extra")
    assert said_of(file, content) == []
    assert load(read_stack_file(file)).plan.manifests == {"a.json.yaml": manifest}
    (folder / "b.yaml").write_text("replicas: 3")
    assert said_of(file, content) == [
        "cluster.manifests: b.yaml is not a Kubernetes manifest (line 2)"
    ]


@pytest.fixture(scope="module")
def read_by_pulumi(tmp_path_factory):
    tools.require("pulumi")
    folder = tmp_path_factory.mktemp("project")
    (folder / "Pulumi.yaml").write_text("name: okd-infra\nruntime: python\n")
    environment = os.environ | {
        "PULUMI_BACKEND_URL": folder.as_uri(),
        "PULUMI_CONFIG_PASSPHRASE": "test",
        "PULUMI_HOME": str(folder / "home"),
        "PULUMI_SKIP_UPDATE_CHECK": "true",
    }

    def pulumi(*arguments):
        command = [tools.find("pulumi"), "--non-interactive", *arguments]
        return subprocess.check_output(command, cwd=folder, env=environment, timeout=60)

    def read(file):
        config = json.loads(pulumi("config", "--json", "--config-file", file))
        return from_pulumi({key: entry["value"] for key, entry in config.items()})

    pulumi("stack", "init", "lab")
    return read


def test_scalars_get_the_types_that_pulumi_gives_them(file, read_by_pulumi):
    file.write_text("config:\n  okd-infra:x:\n" + "".join(f"  - {s}\n" for s in SCALARS.split()))
    assert repr(read_stack_file(file).values) == repr(read_by_pulumi(file))


@pytest.mark.parametrize(
    "content",
    [
        TRICKY.encode(),
        TRICKY.replace("\n", "\r\n").encode("utf-8-sig"),
        TRICKY.encode("utf-16"),
        EXAMPLES[0].with_stem("round-robin").read_bytes(),
    ],
    ids=["plain", "bom-crlf", "utf-16", "example"],
)
def test_check_and_pulumi_make_the_same_plan(file, content, read_by_pulumi):
    file.write_bytes(content)
    ours = load(read_stack_file(file)).plan
    assert ours.settings == load(Document("pulumi", read_by_pulumi(file))).plan.settings
    assert ours.workers
