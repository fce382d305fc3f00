"""Runs virsh without a shell. Each value is a separate argument, and XML goes on standard input."""

import os
import shutil
import subprocess
import xml.etree.ElementTree as ET

from okd_infra.errors import UserError

_TIMEOUT_SECONDS = 1800  # enough to upload an ISO over a slow link


class Refused(UserError):
    """libvirt was reached, and refused the command."""


class Virsh:
    def __init__(self, uri: str) -> None:
        self.uri = uri

    def run(self, *words: object, xml: ET.Element | None = None) -> str:
        if not shutil.which("virsh"):
            raise UserError(
                "virsh is not on PATH\n  install libvirt's client, such as libvirt-clients"
            )
        uri = self.uri
        if "+ssh" in uri:  # nobody is there to answer a prompt from ssh
            uri += "&no_tty=1" if "?" in uri else "?no_tty=1"
        file = ["/dev/stdin"] if xml is not None else []
        try:
            done = subprocess.run(
                ["virsh", "--quiet", "--connect", uri, *map(str, words), *file],
                input="" if xml is None else ET.tostring(xml, "unicode"),
                env=os.environ | {"LC_ALL": "C.UTF-8", "LANGUAGE": "C"},
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=_TIMEOUT_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise UserError(f"virsh {words[0]} does not end\n  look at libvirt's log") from None
        if not done.returncode:
            return done.stdout.strip()
        reason = "; ".join(
            line.removeprefix("error: ") for line in done.stderr.splitlines() if line
        )
        if "failed to connect to the hypervisor" in reason:
            raise UserError(
                f"libvirt does not answer at {self.uri}: {reason.partition('; ')[2]}\n"
                "  check libvirt.uri, that libvirtd runs, and that you are in the group libvirt"
            )
        raise Refused(f"virsh {words[0]} failed: {reason}")

    def read(self, *words: object, xml: ET.Element | None = None) -> ET.Element:
        return ET.fromstring(self.run(*words, xml=xml))

    def names(self, *words: object) -> list[str]:
        return list(filter(None, map(str.strip, self.run(*words, "--name").splitlines())))
