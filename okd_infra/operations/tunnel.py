"""`okd-infra tunnel`: a SOCKS proxy through the helper, which resolves the cluster's names."""

import shlex
import subprocess
import tempfile

import yaml

from okd_infra.errors import UserError
from okd_infra.operations.deployment import Deployment
from okd_infra.render.kubeconfig import name_after_cluster, portable


def run_tunnel(deployment: Deployment, port: int) -> None:
    access, proxy = deployment.require_helper(), f"socks5://127.0.0.1:{port}"
    config = yaml.safe_load(portable(deployment.credentials()["kubeconfig"], access.plan, proxy))
    name_after_cluster(config, access.plan)
    with access.shell() as shell, tempfile.NamedTemporaryFile("w", prefix="kubeconfig-") as file:
        shell.run(["true"])
        print(yaml.safe_dump(config), file=file, flush=True)
        # The remote command prints a line once the port is open, and ends with this process.
        ssh, *rest = shell.argv("echo && cat")
        argv = [ssh, "-D", f"127.0.0.1:{port}", "-o", "ExitOnForwardFailure=yes", *rest]
        with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            if not (process.stdout and process.stdout.readline()):
                raise UserError(f"port {port} cannot be opened\n  choose another with --port")
            print(f"For oc, in another terminal:\n  export KUBECONFIG={shlex.quote(file.name)}")
            print("For the console, have a browser use the proxy, also for DNS. For example:")
            print(f"  chromium --proxy-server={proxy} {access.plan.console_url}")
            print("The tunnel is open. Ctrl-C closes it.")
            process.wait()
    raise UserError("the tunnel broke\n  run okd-infra tunnel again")
