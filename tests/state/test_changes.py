"""The list of changes, as a user reads it."""

import json
from dataclasses import replace

import pytest

from okd_infra.config.keys import new_private_key
from okd_infra.config.models import Secrets
from okd_infra.config.stackfile import Document, read_stack_file
from okd_infra.operations.consent import Consent
from okd_infra.plan.load import load
from okd_infra.state.changes import Change, Impact, changes, format_changes
from okd_infra.state.record import Record
from tests.stacks import EXAMPLES, example_plan, plan_of, settings
from tests.state.test_edits import (
    AGENT,
    ON_LIBVIRT,
    OWN,
    PRIVATE_KEY,
    VIPS,
    WORKER,
    edited,
    recorded,
)
from tests.state.test_record import RELEASED, saved_by

THREE = "workers.a.count: 3"
WITH_DISK = "workers.a: {count: %d, extraDisks: [{size: 5G}], deleteData: %s}"
CHART = "addons.w: {chart: 'oci://r.test/c/w', version: 1.0.0, values: {db: {password: %s}}}"


def listed(before, after, **options):
    record = recorded(plan_of(before))
    return changes(record, edited(record, after), **options)


def said(found):
    return " ".join(format_changes(found).split())


def test_retiring_the_bootstrap_node_names_its_vm_dns_and_haproxy():
    assert format_changes(listed("", "bootstrap: false")).splitlines() == [
        "1 change:",
        "~ bootstrap: true -> false  [deletion]",
        "    Deletes the VM of bootstrap.",
        "    DNS: removes the records of bootstrap.",
        "    HAProxy: removes bootstrap from api and machine-config.",
    ]


def test_the_tour_shows_a_real_list():
    checkout = EXAMPLES[0].parents[1]
    document = read_stack_file(checkout / "Pulumi.lab.yaml")
    record = recorded(load(document).plan)
    document.values["bootstrap"] = False
    document.values["controlPlane"]["memory"] = "24GiB"
    document.values["workers"]["compute"]["count"] = 4
    document.values["dns"] = {"records": {"nas.lab.example": "192.168.40.5"}}
    printed = format_changes(changes(record, load(document, record.history).plan))
    assert f"```text\n{printed}\n```" in (checkout / "docs/tour.md").read_text()


@pytest.mark.parametrize(
    ("before", "after", "words"),
    [
        ("", "dns.records: {nas.test: 192.168.7.5}", "+ dns.records.nas.test: 192.168.7.5"),
        (THREE, f"{THREE}, workers.a.memory: 16384M", "8GiB -> 16GiB [restart]"),
        (THREE, "workers.b.count: 3", "Deletes the VMs of a-1, a-2 and a-3."),
        (THREE, "workers.b.count: 3", "Creates the VMs of b-1, b-2 and b-3."),
        (THREE, "workers.a.count: 1", "The control plane becomes schedulable"),
        (WITH_DISK % (3, "no"), WITH_DISK % (2, "no"), "count: 3 -> 2 [refused]"),
        (WITH_DISK % (3, "no"), WITH_DISK % (2, "yes"), "count: 3 -> 2 [data loss]"),
        (WITH_DISK % (3, "yes"), "", "deletes the extra disks of a-1, a-2 and a-3"),
        ("", "controlPlane.disk: 110G", "120GiB -> 110GiB [refused]"),
        ("", "finish.nfs: true", "helper.disk: 40GiB -> 120GiB"),
        ("", "helper.name: bastion", "1 change: ~ helper.name: helper -> bastion [deletion]"),
        ("helper.mac: '02:00:00:00:00:01'", "helper: {mac: '02:00:00:00:00:01', name: b}", "keeps"),
        ("proxmox.hosts: [a, b]", "proxmox.hosts: [b]", "helper.host: a -> b [deletion]"),
        ("", "proxmox.storage: fast", "1 change: ~ proxmox.storage: local-lvm -> fast"),
        ("", "cluster.name: other", "1 change: ~ cluster.name: okd -> other [refused]"),
        (AGENT, VIPS % 3, "192.168.7.4 [refused]"),
        ("", "helper.imageCache: true", "imageCache: false -> true Starts the cache"),
        ("", WORKER % OWN % 1, "[data loss] The install erases /dev/sda of w1."),
        (WORKER % OWN % 1, WORKER % OWN % 2, "[not applied]"),
        (ON_LIBVIRT, f"{ON_LIBVIRT}, controlPlane.nics: [{{bridge: br1}}]", "[restart]"),
        ("backup.keep: 3", "backup.keep: 2", "[data loss]"),
        ("backup.keep: 3", "", "- backup: {keep: 3} Stops the timer. The backups stay."),
        ("storage.a.nfs: 'nas:/a'", "", "[deletion] Deletes this StorageClass"),
        (CHART % "a", "", "Uninstalls this add-on. Objects that may hold data stay"),
        (CHART % "a", "addons.w.deleteData: true", "[data loss] Uninstalls the chart."),
        ("loadBalancer.mode: dns", "loadBalancer.mode: dns, bootstrap: false", "DNS for api"),
    ],
)
def test_an_edit_is_named_with_its_effect(before, after, words):
    assert words in said(listed(before, after))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("controlPlane.memory: 16GiB", "controlPlane.memory: 16384MiB"),
        ("", "controlPlane: {count: 3, cores: 4, firstIp: 192.168.7.21}, helper.os: Debian"),
        ("", "network.gateway: 192.168.7.1, loadBalancer.mode: helper, cluster.drainTimeout: 10m"),
        (
            "proxmox.hosts: [a, b], helper.packages: [x1, y1]",
            "proxmox.hosts: [b, a], helper.packages: 'y1, x1'",
        ),
        ("workers.a.nodes: [{name: w1}, {name: w2}]", "workers.a.nodes: [{name: w2}, {name: W1}]"),
        ("workers.a.count: 2", "workers.a.nodes: [{name: a-1}, {name: a-2}]"),
        (CHART % "a", f"{CHART % 'a'}, addons.w.namespace: w"),
        ("bootstrap: false", ""),
    ],
)
def test_another_spelling_is_no_change(before, after):
    assert format_changes(listed(before, after)) == "No changes."


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_starts_with_a_few_lines_and_then_has_no_changes(path):
    plan = example_plan(path.stem)
    assert len(format_changes(changes(None, plan)).splitlines()) <= 7
    record = recorded(plan)
    assert changes(record, replace(plan, history=record.history)) == []


def test_a_long_list_fits_the_screen_and_keeps_the_worst():
    big = "network.cidr: 10.0.0.0/16, workers.a.count: %d"
    records = ", ".join(f"host{number}.test: api" for number in range(200))
    found = listed(big % 500, f"{big % 2}, dns.records: {{{records}}}")
    lines = format_changes(found).splitlines()
    assert max(map(len, lines)) <= 76 and len(lines) < 75
    assert lines[1:3] == [
        "~ workers.a.count: 500 -> 2  [deletion]",
        "    Drains a-3, a-4, a-5, a-6 and 494 more.",
    ]
    assert lines[-1] == "... and 171 more. To see all, run: okd-infra diff"
    assert "host199" in format_changes(found, is_whole=True)
    assert len(found[-1].as_json()["machines"]) == 498


@pytest.mark.parametrize(
    "template",
    [
        "cluster.proxy.http: 'http://me:%s@proxy.test:3128'",
        "helper.imageUrl: 'https://m.test/a.qcow2?signature=%s'",
        CHART,
    ],
)
def test_a_password_within_a_setting_is_never_shown(template):
    first, second = template % "hunter1", template % "hunter2"
    for before, after in ("", first), (first, second), (second, ""):
        found = listed(before, after)
        assert found and "hunter" not in repr(found)


def test_a_setting_that_was_set_with_secret_is_not_shown():
    found = listed("", "backup.to: 'nas:/hunter'", encrypted=["backup.to"])
    assert said(found).startswith("1 change: + backup: (hidden)")


def test_a_changed_secret_is_named_and_the_record_keeps_no_value():
    def secrets(key=PRIVATE_KEY, **passwords):
        return Secrets.model_validate({"sshPrivateKey": key, "adminPasswords": passwords})

    first = secrets(ada="hunter-one", bob="hunter-two")
    record = recorded(plan_of(), secrets=first)
    assert "hunter" not in record.text()
    assert record.secret_digests != recorded(plan_of(), secrets=first).secret_digests
    assert changes(record, edited(record, ""), first) == []

    later = secrets(new_private_key(), ada="hunter-new", eve="hunter-two")
    lines = format_changes(changes(record, edited(record, ""), later)).splitlines()
    assert [line for line in lines[1:] if line[0] != " "] == [
        "~ adminPasswords.ada: changed",
        "- adminPasswords.bob: (hidden)",
        "+ adminPasswords.eve: (hidden)",
        "~ sshPrivateKey: changed",
    ]


class Folders:
    def __init__(self, top):
        self.top = top

    def write(self, path, *objects):
        (self.top / path).parent.mkdir(exist_ok=True)
        texts = [
            f"{{apiVersion: v1, kind: {kind}, metadata: {{name: {name}}}, data: {{a: {data}}}}}"
            for kind, name, data in map(str.split, objects)
        ]
        (self.top / path).write_text("\n---\n".join(texts))

    def plan(self, edits, record=None):
        document = Document("stack", settings(edits), folders=(self.top,))
        return load(document, record and record.history).plan


@pytest.fixture
def folders(tmp_path):
    return Folders(tmp_path)


def test_an_edited_folder_names_the_objects_that_come_change_and_go(folders):
    addon = "addons.w.manifests: w"
    kept = "ConfigMap same x"
    folders.write("w/a.yaml", kept, "Secret pw hunter1", "Service s x", "PersistentVolumeClaim d x")
    record = recorded(folders.plan(addon))
    folders.write("w/a.yaml", "Secret pw hunter2", "ConfigMap new x")
    folders.write("w/moved.yaml", kept)

    [change] = changes(record, folders.plan(addon, record))
    assert (change.setting, change.impact) == ("addons.w.manifests", Impact.DELETION)
    assert change.effects[:4] == (
        "Keeps PersistentVolumeClaim d: it may hold data, and deleteData is off.",
        "Deletes Service s.",
        "Creates ConfigMap new.",
        "Updates Secret pw.",
    )
    assert "hunter" not in record.text()
    consenting = changes(record, folders.plan(f"{addon}, addons.w.deleteData: true", record))
    assert "[data loss] Deletes PersistentVolumeClaim d, with any data" in said(consenting)
    [removal] = changes(record, folders.plan("", record))
    assert "Deletes ConfigMap same." in removal.effects


def test_an_object_that_moves_to_another_add_on_is_not_deleted(folders):
    folders.write("w/a.yaml", "Namespace shared x")
    record = recorded(folders.plan("addons.old.manifests: w"))
    text = said(changes(record, folders.plan("addons.new.manifests: w", record)))
    assert "Takes over Namespace shared from old." in text and "Deletes" not in text


def test_a_kustomization_a_values_file_and_install_manifests_are_compared(folders):
    given = (
        "cluster.manifests: install, "
        "addons.w: {manifests: w, chart: 'oci://r.test/c/w', version: 1.0.0, values: v.yaml}"
    )

    def write(word):
        folders.write("w/a.yaml", "ConfigMap a x")
        folders.write("install/a.yaml", f"Namespace {word} x")
        (folders.top / "w/kustomization.yaml").write_text(
            f"resources: [a.yaml]\nnamePrefix: {word}"
        )
        (folders.top / "v.yaml").write_text(f"a: {word}")

    write("first")
    record = recorded(folders.plan(given))
    write("second")
    found = changes(record, folders.plan(given, record))
    assert [(change.setting, change.impact) for change in found] == [
        ("cluster.manifests", Impact.NONE),
        ("addons.w.values", Impact.NONE),
        ("addons.w.manifests", Impact.NONE),
    ]
    # A command's update reads no folder, so the edits still wait after it.
    by_command = recorded(replace(folders.plan(given), addon_folders={}), record)
    assert changes(by_command.with_folders_of(record), folders.plan(given, record)) == found


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_the_record_of_a_release_gives_a_list(release):
    text, key = saved_by(release)
    record, secrets = Record.parse(text).with_keys([key]), Secrets(sshPrivateKey=key)
    document = read_stack_file(RELEASED.with_name(release) / "Pulumi.lab.yaml")

    def now():
        return said(changes(record, load(document, record.history).plan, secrets))

    assert now().startswith("No known changes: * Not compared The last update did not record")
    assert ("most settings" in now()) == (json.loads(text)["format"] == 1)
    document.values["workers"]["compute"]["count"] = 2
    document.values["controlPlane"]["disk"] = "200GiB"
    document.values["cluster"]["hostPrefix"] = 24
    document.values["cluster"]["version"] = "4.22.0-okd-scos.7"
    for words in (
        "4 changes",
        "workers.compute.count: 3 -> 2 [deletion] Drains compute-3.",
        "controlPlane.disk: 120GiB -> 200GiB",
        "cluster.hostPrefix: 23 -> 24 [refused]",
        "cluster.version",
    ):
        assert words in now()


def test_a_question_prints_changes_in_the_same_form(capsys):
    change = Change("VM a-1", "120GiB", None, ("Deletes it.",), Impact.DATA_LOSS)
    Consent(is_given=True).ask([change, "There is no way back."])
    assert capsys.readouterr().out.splitlines() == [
        "- VM a-1: 120GiB  [data loss]",
        "    Deletes it.",
        "There is no way back.",
    ]
