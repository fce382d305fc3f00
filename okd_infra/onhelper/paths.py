"""The paths of okd-infra's files on a helper."""

from pathlib import Path

CONFIG = Path("/etc/okd-infra")
HOME = Path("/var/lib/okd-infra")  # only root can read it
JOBS = Path("/run/okd-infra")  # in memory: requests hold secrets, and the disk may be full
LIBRARY = Path("/usr/local/lib/okd-infra")
WEB = Path("/var/www/okd-infra")
WEB_LOG = Path("/var/log/nginx/okd-infra.log")
# One file for each existing machine that was installed. nginx may write here, also under SELinux.
TAKEN = Path("/var/lib/nginx/okd-infra")
VOLUMES = Path("/srv/okd-infra")
NFS_CLASS = "okd-infra-nfs"  # the storage class of finish.nfs, and the stem of its folders there

PROGRAM = LIBRARY / "onhelper"
TOOLS = LIBRARY / "bin"
STATE = HOME / "state.json"
INSTALL = HOME / "install"
ISOS = HOME / "isos"
FOR_TIMERS = HOME / "extras.json"  # the last add-on request, without the add-ons
PUBLISHED = Path("/etc/haproxy/published")
BACKUPS = HOME / "backups"
BACKUP_DOWNLOADED = "downloaded"  # in a backup's folder, once a workstation has a copy
NOTES = HOME / "notes"
ALERTS = HOME / "alerts.json"  # those that fire, and those that wait to be sent
OPERATION_LOCK = Path("/run/okd-infra-operation.lock")
KEYS = HOME / "keys.json"
KUBECONFIG = HOME / "kubeconfig"
