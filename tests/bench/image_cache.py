"""Bytes that leave the upstream registry when seven nodes pull one image."""

import time
from concurrent.futures import ThreadPoolExecutor

import yaml

from tests.render.bed import Bed
from tests.render.registry import Puller, Quay, install_config
from tests.render.stacks import on_the_bed, stack_file
from tests.testbed.waiting import wait_until

from . import Table

REPOSITORY = "okd/scos-content"
LAYERS, LAYER_MIB = 4, 16
PLAN, CREDENTIALS = on_the_bed({"helper.imageCache": True, "workers.compute.count": 3})


def start_plain_registry(helper):
    """docker-registry as its manual sets up a pull-through cache. Returns its address."""
    certificate = "/etc/okd-infra/image-cache.pem"
    config = {
        "version": "0.1",
        "storage": {"filesystem": {"rootdirectory": "/var/lib/docker-registry"}},
        "http": {"addr": ":5002", "tls": {"certificate": certificate, "key": certificate}},
        "proxy": {"remoteurl": "https://quay.io"},
    }
    helper.write("/etc/plain.yml", yaml.safe_dump(config))
    helper.run("systemd-run", "docker-registry", "serve", "/etc/plain.yml")
    wait_until(lambda: helper.run("ss", "-Htln", "sport", "5002").stdout, "the plain registry")
    return f"{helper.machine.ip}:5002"


def upstream_mebibytes(quay, pullers, seconds_apart):
    image = quay.publish(REPOSITORY, LAYERS, LAYER_MIB)
    before = quay.bytes_sent
    with ThreadPoolExecutor(len(pullers)) as pool:
        pulls = []
        for puller in pullers:
            pulls.append(pool.submit(puller.pull, image))
            time.sleep(seconds_apart)
    assert all(pull.result() for pull in pulls), [puller.complaint for puller in pullers]
    return (quay.bytes_sent - before) / 2**20


def run(directory):
    with Bed(stack_file("compact-ha"), directory) as bed:
        quay = Quay(bed)
        nodes = [bed.host(machine.ip) for machine in PLAN.nodes]
        helper = bed.helper(PLAN.helpers[0])
        helper.apply(PLAN, CREDENTIALS, "image-cache", "image-cache-guard", "nginx")
        helper.wait_for_cache(200)
        ours = install_config(PLAN, CREDENTIALS)
        plain = {
            "source": f"quay.io/{REPOSITORY}",
            "mirrors": [f"{start_plain_registry(helper)}/{REPOSITORY}"],
        }
        configs = {
            "No cache": ours | {"imageDigestSources": []},
            "docker-registry alone": ours | {"imageDigestSources": [plain]},
            "okd-infra": ours,
        }
        sent = {}
        for name, config in configs.items():
            pullers = [Puller(bed, node, config) for node in nodes]
            sent[name] = [upstream_mebibytes(quay, pullers, apart) for apart in (0, 2)]
        yield Table(
            f"Downloaded for {len(nodes)} pulls of a {LAYERS * LAYER_MIB} MiB image",
            ["Together", "2 s apart"],
            {
                name: [
                    f"{size:.0f} MiB ({size / uncached:.1%})"
                    for size, uncached in zip(sizes, sent["No cache"], strict=True)
                ]
                for name, sizes in sent.items()
            },
        )
