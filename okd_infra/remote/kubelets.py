"""Reconnects kubelets to a cluster whose Node objects or CAs are older than the machines."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from okd_infra.errors import UserError
from okd_infra.onhelper import protocol
from okd_infra.remote.ssh import Host, Shell

_WATCH_SECONDS = 30


class Kubelets:
    def __init__(
        self, shell: Shell, lab: protocol.Lab, nodes: Sequence[Host], say: Callable[[str], None]
    ) -> None:
        self._shell, self._lab, self._nodes, self._say = shell, lab, nodes, say
        self._renewed: set[str] = set()

    def restart(self) -> None:
        """Restarts the kubelets. A kubelet registers its Node and fills its cache only at start."""
        for node in self._nodes:
            self._restart(node)

    def mend_registrations(self, vms: dict[str, str]) -> None:
        """Gives a new Node to each machine whose own we deleted, or that has a foreign one.

        A foreign Node was registered by an earlier install. OVN-Kubernetes does not let a Node's
        chassis id change, so with that Node the machine's pods get no network.
        """
        found = self._shell.call(protocol.REGISTRATIONS, protocol.NodeVms(lab=self._lab, vms=vms))
        for node in self._nodes:
            registered = found["chassis_ids"].get(node.name)
            if registered and self._chassis_id(node) not in (None, registered):
                request = protocol.DeleteNode(
                    lab=self._lab, name=node.name, vm=vms[node.name], chassis_id=registered
                )
                self._shell.call(protocol.DELETE_FOREIGN_NODE, request)
                self._say(f"deleted the Node {node.name}, which an earlier machine had registered")
                self._register_again(node)
            elif node.name in found["unregistered"]:
                self._register_again(node)

    def renew_certificates(self, timeout: int) -> None:
        """Gets new certificates for the kubelets that the API refuses, and waits for them."""
        if renewed := self._renew(self._silent()):
            request = protocol.TimedNodesRequest(lab=self._lab, nodes=renewed, timeout=timeout)
            self._shell.follow(protocol.AWAIT_KUBELETS, request)

    @contextmanager
    def watched(self) -> Iterator[None]:
        """Keeps renewing refused certificates in the background.

        A refusal can come late: an API server trusts the newer CA until it syncs with etcd.
        """
        stopped = threading.Event()

        def watch() -> None:
            while not stopped.wait(_WATCH_SECONDS):
                with suppress(UserError):  # the API is down at times
                    silent = self._silent()
                    if not stopped.is_set():
                        self._renew(silent)

        threading.Thread(target=watch, daemon=True).start()
        try:
            yield
        finally:
            stopped.set()

    def _silent(self) -> list[Host]:
        """Lists the nodes whose kubelet renews no lease, except those already handled."""
        names = [node.name for node in self._nodes if node.name not in self._renewed]
        request = protocol.NodesRequest(lab=self._lab, nodes=names)
        silent = self._shell.call(protocol.SILENT_KUBELETS, request)
        return [node for node in self._nodes if node.name in silent]

    def _renew(self, nodes: Sequence[Host]) -> list[str]:
        """Deletes the certificates: a kubelet asks for new ones only when it has none."""
        names = []
        for node in filter(self._shell.reaches, nodes):
            self._say(f"the kubelet of {node.name} renews no lease: removing its certificates")
            self._delete_certificates(node, "*.pem")
            self._restart(node)
            names.append(node.name)
        self._renewed.update(names)
        return names

    def _register_again(self, node: Host) -> None:
        """An update waits for a new Node's serving CSR. A kubelet with a certificate files none."""
        self._say(f"restarting the kubelet of {node.name}, so that it registers a new Node")
        if self._shell.reaches(node):
            self._delete_certificates(node, "kubelet-server-*.pem")
        self._restart(node)

    def _delete_certificates(self, node: Host, pattern: str) -> None:
        words = ["sudo", "find", "/var/lib/kubelet/pki", "-name", pattern, "-delete"]
        self._shell.run(words, node=node)

    def _chassis_id(self, node: Host) -> str | None:
        """The node's OVN chassis id, or None if it cannot be read."""
        arguments = "--if-exists", "get", "Open_vSwitch", ".", "external_ids:system-id"
        with suppress(UserError):
            answer = self._shell.run(["sudo", "ovs-vsctl", "--timeout=15", *arguments], node=node)
            return answer.strip().strip('"') or None
        return None

    def _restart(self, node: Host) -> None:
        try:
            self._shell.run(["sudo", "systemctl", "restart", "kubelet"], node=node)
        except UserError as error:
            self._say(f"note: restart {node.name} once it is back: {str(error).splitlines()[0]}")
