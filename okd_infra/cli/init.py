"""The `init` command, which makes a stack from a hypervisor's address."""

from pathlib import Path
from typing import Annotated

import typer

from okd_infra.cli.interviews.interview import Interview
from okd_infra.cli.new_stack import NewStack
from okd_infra.errors import UserError


def init(
    context: typer.Context,
    stack: Annotated[str, typer.Option("--stack", "-s", help="The new stack's name.")] = "lab",
    endpoint: Annotated[str | None, typer.Option(help="The address of Proxmox.")] = None,
    libvirt: Annotated[
        str | None, typer.Option(metavar="URI", help="Instead of Proxmox, such as qemu:///system.")
    ] = None,
    token_file: Annotated[
        Path | None, typer.Option(help="A file with the API token. Or set PROXMOX_VE_API_TOKEN.")
    ] = None,
    insecure: Annotated[
        bool, typer.Option("--insecure", help="Do not verify the certificate of Proxmox.")
    ] = False,
    hosts: Annotated[str | None, typer.Option(help="Proxmox hosts, separated by commas.")] = None,
    storage: Annotated[str | None, typer.Option(help="Storage for VM disks.")] = None,
    image_storage: Annotated[str | None, typer.Option(help="Storage for images.")] = None,
    bridge: Annotated[str | None, typer.Option(help="The bridge of the lab network.")] = None,
    vlan: Annotated[str | None, typer.Option(help="A VLAN tag for every NIC, or none.")] = None,
    mtu: Annotated[str | None, typer.Option(help="The MTU of the lab network.")] = None,
    shape: Annotated[
        str | None, typer.Option(help="single (1 node), compact (3) or standard (3 + 3 workers).")
    ] = None,
    helpers: Annotated[
        str | None,
        typer.Option(help="1, or 2 on two hosts so that one host may fail. If not asked: 1."),
    ] = None,
    name: Annotated[
        str | None, typer.Option("--name", "--cluster", help="The cluster's name.")
    ] = None,
    domain: Annotated[str | None, typer.Option(help="The domain above the cluster's.")] = None,
    network: Annotated[str | None, typer.Option(help="Such as 192.168.40.0/24.")] = None,
    gateway: Annotated[str | None, typer.Option(help="The router of that network.")] = None,
    range: Annotated[
        str | None,
        typer.Option(help="Its addresses that are free for the cluster, such as 192.168.40.10-39."),
    ] = None,
    other_dhcp: Annotated[
        str | None,
        typer.Option(help="For single: whether another server answers DHCP there, yes or no."),
    ] = None,
    release: Annotated[
        str | None, typer.Option(help="Such as 4.21.0-okd-scos.11. Default: the newest good one.")
    ] = None,
    distribution: Annotated[
        str | None, typer.Option(help="Whose newest release to offer: okd or openshift.")
    ] = None,
    pull_secret: Annotated[
        str | None,
        typer.Option(metavar="PATH", help="The file with the pull secret that OpenShift needs."),
    ] = None,
    ssh_key: Annotated[
        Path | None, typer.Option(help="A private key to use. Default: make one.")
    ] = None,
    claims: Annotated[
        str | None, typer.Option(help="Storage for PVCs: none, proxmox, or SERVER:/PATH for NFS.")
    ] = None,
    certificates: Annotated[str | None, typer.Option(help="none, private or acme.")] = None,
    email: Annotated[str | None, typer.Option(help="For acme: your e-mail address.")] = None,
    dns_provider: Annotated[
        str | None, typer.Option(help="For acme: the DNS provider, as lego names it.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Take defaults; ask nothing.")] = False,
) -> None:
    """Make a new stack, and a Pulumi project if this folder has none."""
    new_stack = NewStack(stack)
    if endpoint and libvirt:
        raise UserError("--endpoint and --libvirt exclude each other\n  leave one out")
    # Each question looks up its answer by the name of its option.
    flags = {name.replace("_", "-"): value for name, value in context.params.items()}
    interview = Interview(flags, takes_defaults=yes)
    settings, secrets = interview.conduct(token_file, ssh_key, insecure=insecure)
    interview.refuse_existing_lab(new_stack.check(settings))
    passphrase = interview.passphrase() if new_stack.lacks_passphrase() else None
    new_stack.create(settings, secrets, passphrase)
