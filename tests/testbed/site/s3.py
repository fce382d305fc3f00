"""A real S3 server in the office, with one bucket: rclone's, over HTTPS."""

import socket
import subprocess

from ..tools import find, require
from ..waiting import wait_until
from .authority import identity

CREDENTIALS = {"AWS_ACCESS_KEY_ID": "rehearsal", "AWS_SECRET_ACCESS_KEY": "not-a-secret"}


class S3Server:
    def __init__(self, network, name, bucket, directory):
        require("rclone")
        self.bucket = directory / "buckets" / bucket
        self.bucket.mkdir(parents=True)
        (pem := directory / "tls.pem").write_text("".join(identity(name)))
        self._host = network.named_host("s3", name)
        serve = [find("rclone"), "serve", "s3", self.bucket.parent, "--addr", ":443"]
        options = ["--cert", pem, "--key", pem, "--auth-key", ",".join(CREDENTIALS.values())]
        with (directory / "log").open("w") as log:
            self._process = subprocess.Popen(
                self._host.command(*serve, *options),
                env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "HOME": str(directory)},
                stdout=log,
                stderr=log,
            )
        wait_until(self._listens, "the S3 server", 60)

    def close(self):
        self._process.kill()
        self._process.wait()

    def _listens(self):
        with self._host.entered(), socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", 443)) == 0
