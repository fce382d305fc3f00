"""What a kubelet does for the pod of a Job that has one PVC. Its command really runs.

The command has the programs of a Debian root for its image, the volume's folder at its mount
path, no network, and an arbitrary user, as under OpenShift's SCC restricted-v2.
"""

import os
import shlex
import subprocess

from .api import ignoring, timestamp
from .provisioners import NFS, SELECTED

USER = 1000650000
MOUNT_AND_RUN = 'mount --bind "$1" "$2" && shift 2 && exec "$@"'


class Jobs:
    """`ssh` runs a command on a helper. `nas` and `disks` are the folders of the CSI volumes."""

    def __init__(self, cluster, ssh, nas, disks):
        self._cluster, self._ssh, self._nas, self._disks = cluster, ssh, nas, disks
        self._ended = set()
        cluster.control_plane.add_controller("job")
        cluster.follow("PersistentVolume")

    def reconcile(self):
        for pod in self._cluster.all("Pod"):
            is_due = pod["spec"]["restartPolicy"] == "Never" and pod["status"]["phase"] == "Pending"
            guest = self._cluster.kubelets.get(pod["spec"].get("nodeName"))
            if is_due and guest and pod["metadata"]["uid"] not in self._ended:
                with ignoring(404, 409):
                    self._run(pod, guest)

    def _run(self, pod, guest):
        api, metadata, node = self._cluster.api, pod["metadata"], pod["spec"]["nodeName"]
        namespace, [container] = metadata["namespace"], pod["spec"]["containers"]
        [source] = filter(None, (v.get("persistentVolumeClaim") for v in pod["spec"]["volumes"]))
        claim = api.get("PersistentVolumeClaim", source["claimName"], namespace)
        if claim["status"]["phase"] != "Bound":
            selection = {"metadata": {"annotations": {SELECTED: node}}}  # as the scheduler does
            api.patch("PersistentVolumeClaim", claim["metadata"]["name"], selection, namespace)
            return
        volume = api.get("PersistentVolume", claim["spec"]["volumeName"])["spec"]
        [path] = [m["mountPath"] for m in container["volumeMounts"] if not m.get("readOnly")]
        if not (done := self._execute(volume, path, container["command"], guest)):
            return  # it stays Pending, as while a mount is refused
        ended = {"exitCode": done.returncode, "message": done.stderr, "finishedAt": timestamp()}
        state = {"name": container["name"], "image": container["image"], "imageID": ""}
        state |= {"ready": False, "restartCount": 0, "state": {"terminated": ended}}
        status = {"phase": "Failed" if done.returncode else "Succeeded"}
        status["containerStatuses"] = [state]
        api.patch("Pod", metadata["name"], {"status": status}, namespace, "status")
        self._ended.add(metadata["uid"])

    def _execute(self, volume, path, command, guest):
        def isolated(folder):
            user = "setpriv", f"--reuid={USER}", "--regid=0", f"--groups={USER}"
            start = "unshare", "--mount", "--net", "sh", "-c", MOUNT_AND_RUN, "sh"
            return [*start, str(folder), path, *user, *command]

        if nfs := volume.get("nfs"):  # the helper's
            exports = self._ssh(nfs["server"], "sudo exportfs -s").stdout
            if f" {guest.addressing.address}(" not in exports:
                return None
            return self._ssh(nfs["server"], shlex.join(["sudo", *isolated(nfs["path"])]))
        handle = volume["csi"]["volumeHandle"]
        if volume["csi"]["driver"] == NFS:
            (folder := self._nas / handle).chmod(0o777)  # the driver's mountPermissions
        else:  # a disk, which the kubelet gives to the pod's fsGroup
            (folder := self._disks / handle).mkdir(parents=True, exist_ok=True)
            os.chown(folder, 0, USER)
            folder.chmod(0o2770)
        return subprocess.run(isolated(folder), capture_output=True, text=True)
