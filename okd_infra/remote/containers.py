"""The containers on a node, as crictl lists them."""

from okd_infra.remote.ssh import Host, Shell


def running(shell: Shell, node: Host, name: str, namespace: str | None = None) -> list[str]:
    """Returns the ids of the containers with that name, in `namespace` or else in any."""
    labels = ["--label", f"io.kubernetes.container.name={name}"]
    if namespace:
        labels += ["--label", f"io.kubernetes.pod.namespace={namespace}"]
    return shell.run(["sudo", "crictl", "ps", *labels, "-q"], node=node).split()


def outside(shell: Shell, node: Host, name: str, namespace: str) -> list[str]:
    """Returns the ids of the containers with that name in every namespace but this one."""
    found = running(shell, node, name)
    inside = running(shell, node, name, namespace) if found else []
    return [container for container in found if container not in inside]
