"""What runs before `setup` has installed the libraries needs only Python itself."""

import subprocess
import sys
from pathlib import Path

from okd_infra import onhelper
from okd_infra.onhelper.protocol import FILES, PROBE, REMOVE, SETUP, STORE_CREDENTIALS


def imports(*modules):
    script = "; ".join(f"import onhelper.{module}" for module in modules)
    command = [sys.executable, "-S", "-c", f"import sys; sys.path.append(sys.argv[1]); {script}"]
    done = subprocess.run([*command, Path(onhelper.__file__).parents[1]], capture_output=True)
    return done.returncode == 0


def test_the_first_calls_need_no_library():
    modules = [f"handlers.{rpc.module}" for rpc in (PROBE, SETUP, STORE_CREDENTIALS, FILES, REMOVE)]
    assert imports("__main__", *modules)
    assert not imports("cluster.kube")
