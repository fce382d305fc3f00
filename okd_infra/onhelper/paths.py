"""Where things are on a helper."""

from pathlib import Path

CONFIG = Path("/etc/okd-infra")
HOME = Path("/var/lib/okd-infra")  # for root alone
JOBS = Path("/run/okd-infra")  # in memory: requests hold secrets, and the disk may be full
LIBRARY = Path("/usr/local/lib/okd-infra")
WEB = Path("/var/www/okd-infra")
WEB_LOG = Path("/var/log/nginx/okd-infra.log")
TAKEN = Path("/var/lib/nginx/okd-infra")  # where nginx may write, also under SELinux
VOLUMES = Path("/srv/okd-infra")

PROGRAM = LIBRARY / "onhelper"
TOOLS = LIBRARY / "bin"
INSTALL = HOME / "install"
ISOS = HOME / "isos"
FOR_TIMERS = HOME / "extras.json"
PUBLISHED = Path("/etc/haproxy/published")
SEAL, SEALED = CONFIG / "seal", WEB / "published.sealed"
BACKUPS = HOME / "backups"
BACKUP_DOWNLOADED = "downloaded"  # in a backup's folder, once a workstation has a copy
KEYS = HOME / "keys.json"
KUBECONFIG = HOME / "kubeconfig"
