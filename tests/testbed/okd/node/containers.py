"""crictl on a control-plane node: the static pods' containers, and those that a test has added."""

from ..cluster import etcd

NAME, NAMESPACE = "io.kubernetes.container.name", "io.kubernetes.pod.namespace"


class Containers:
    """A container's id is NAMESPACE.NAME."""

    def __init__(self, guest, members):
        self._guest, self._members = guest, members

    def ps(self, *labels):
        wanted = dict(label.split("=") for label in labels).items()
        return [
            f"{namespace}.{name}"
            for namespace, name in self._running()
            if wanted <= {NAME: name, NAMESPACE: namespace}.items()
        ]

    def stop(self, container):
        """A kubelet that runs starts it again at once."""
        record = self._guest.record
        if record.is_kubelet_stopped:
            record.stopped_containers.add(tuple(container.split(".")))

    def _running(self):
        guest, record = self._guest, self._guest.record
        self._members.tend([guest])
        # The newest come first.
        found = [each for each in record.containers if each not in record.stopped_containers]
        found += [
            (f"openshift-{pod}", pod)
            for pod in etcd.STATIC_PODS[1:]
            if etcd.manifest(guest, pod).exists()
        ]
        if (guest.root / etcd.KEEPALIVED).exists():
            found.append(("openshift-kni-infra", "keepalived"))
        if self._members.runs(guest.addressing.address):
            found.append((etcd.NAMESPACE, "etcd"))
            if not etcd.has_restore_pod(guest):
                found.append((etcd.NAMESPACE, "etcdctl"))
        return found
