"""A real dnsmasq, as the router's resolver or as a site's own DNS server."""

import ipaddress
import re
import subprocess

import dns.zone

from ..tools import find
from ..waiting import wait_until


class DnsServer:
    """Answers on every address of its namespace. Other names go `upstream`, or do not exist."""

    def __init__(self, namespace, directory, *, upstream=None, options=()):
        directory.mkdir(parents=True)
        self._namespace = namespace
        self._directory = directory
        self._options = [f"server={upstream}" if upstream else "address=/#/", *options]
        self._records = {}
        self._process = None
        self._restart()

    def add_host(self, name, address):
        """An A record and its PTR."""
        self._records[name] = [f"host-record={name},{address}"]
        self._restart()

    def add_records(self, records):
        """Add A and PTR records from zone text, or from a mapping of name to address or target.

        A name may be a wildcard and may have a list of addresses; an address as the name is a PTR.
        """
        for name, values in (_parse_zone(records) if isinstance(records, str) else records).items():
            values = [values] if isinstance(values, str) else values
            owner = _owner(name)
            self._records[owner] = [line for value in values for line in _directives(owner, value)]
        self._restart()

    def remove(self, name):
        del self._records[_owner(name)]
        self._restart()

    def log_queries(self):
        self._options.append("log-queries")
        self._restart()

    def queries(self):
        """The names that it was asked for since `log_queries`."""
        return set(re.findall(r"query\[\w+\] (\S+)", (self._directory / "log").read_text()))

    def close(self):
        if self._process:
            self._process.kill()
            self._process.wait()

    def _restart(self):
        self.close()
        config, pid_file = self._directory / "dnsmasq.conf", self._directory / "pid"
        lines = [
            "keep-in-foreground",
            "no-resolv",
            "no-hosts",
            "user=root",
            f"pid-file={pid_file}",
            f"log-facility={self._directory / 'log'}",
            f"dhcp-leasefile={self._directory / 'leases'}",
            *self._options,
            *(line for record in self._records.values() for line in record),
        ]
        config.write_text("\n".join(lines) + "\n")
        pid_file.unlink(missing_ok=True)
        self._process = subprocess.Popen(self._namespace.command(find("dnsmasq"), "-C", config))
        wait_until(pid_file.exists, "dnsmasq to listen", timeout=20, interval=0.005)


def _owner(name):
    try:
        return ipaddress.ip_address(name).reverse_pointer
    except ValueError:
        return name.rstrip(".")


def _directives(owner, value):
    if owner.endswith(".in-addr.arpa"):
        return [f"ptr-record={owner},{value.rstrip('.')}"]
    return [f"address=/{owner}/{value}", f"local=/{owner}/"]


def _parse_zone(text):
    zone = dns.zone.from_text(text, relativize=False)
    records = {}
    for kind in ("A", "PTR"):
        for name, _ttl, record in zone.iterate_rdatas(kind):
            records.setdefault(str(name), []).append(str(record))
    return records
