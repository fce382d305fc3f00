"""Real servers that a cluster's owner has beside it: an ACME authority with DNS, and a directory.

Each ends with its namespace.
"""

import base64
import json
import os
import socket
import subprocess
from urllib.parse import urlsplit

from ..okd import wire
from ..tools import find, require
from ..waiting import wait_until
from . import authority

SCHEMAS = "core", "cosine", "inetorgperson", "nis"
PUBLIC_DNS = "198.51.100.53"
ACME_DIRECTORY = "https://acme.example.net:14000/dir"


class PublicDomains:
    """Pebble, and BIND for `zones`. `credentials` are those of lego's provider rfc2136."""

    def __init__(self, network, directory, zones):
        require("named", "pebble", "lego")
        directory.mkdir()
        secret = base64.b64encode(os.urandom(32)).decode()
        self.credentials = {
            "RFC2136_NAMESERVER": PUBLIC_DNS,
            "RFC2136_TSIG_KEY": "acme",
            "RFC2136_TSIG_ALGORITHM": "hmac-sha256.",
            "RFC2136_TSIG_SECRET": secret,
            "RFC2136_SEQUENCE_INTERVAL": "1",
            "RFC2136_POLLING_INTERVAL": "1",
        }
        config = [
            f'options {{ directory "{directory}"; pid-file none; session-keyfile none; '
            "recursion no; dnssec-validation no; };",
            f'controls {{ }}; key acme {{ algorithm hmac-sha256; secret "{secret}"; }};',
            *(
                f'zone {z} {{ type primary; file "{z}"; allow-update {{ key acme; }}; }};'
                for z in zones
            ),
        ]
        for zone in zones:
            records = "@ 1 SOA ns.example.net. root 1 1 1 1 1\n@ 1 NS ns.example.net.\n"
            (directory / zone).write_text(records)
        (directory / "named.conf").write_text("\n".join(config))
        server = network.host("named", PUBLIC_DNS, name="ns.example.net")
        _start(server, 53, directory, "named", "-g", "-n1", "-c", directory / "named.conf")

        self._host = network.named_host("pebble", name := urlsplit(ACME_DIRECTORY).hostname)
        addresses = {"listenAddress": ":14000", "managementListenAddress": ":15000"}
        files = dict(zip(("certificate", "privateKey"), _identity(directory, name), strict=True))
        (directory / "pebble.json").write_text(json.dumps({"pebble": addresses | files}))
        options = "-config", "pebble.json", "-dnsserver", f"{PUBLIC_DNS}:53"
        quick = {"PEBBLE_VA_NOSLEEP": "1", "PEBBLE_WFE_NONCEREJECT": "0"}
        _start(self._host, 15000, directory, "pebble", *options, environment=quick)

    @property
    def root(self):
        def connect(_, port):
            with self._host.entered():
                return socket.create_connection(("127.0.0.1", port))

        url = ACME_DIRECTORY.replace("14000/dir", "15000/roots/0")
        return wire.request(connect, url, tls=authority.client_context()).body.decode()


class Directory:
    """slapd, laid out as FreeIPA is. Only `bind_dn` may read it."""

    def __init__(self, network, directory, url, bind_dn, password):
        require("slapd", "ldapmodify")
        (directory / "data").mkdir(parents=True)
        name, self._login = urlsplit(url).hostname, ("-x", "-D", bind_dn, "-w", password)
        self._top = bind_dn[bind_dn.index("dc=") :]
        self._host, (certificate, key) = (
            network.named_host("ldap", name),
            _identity(directory, name),
        )
        config = [
            *(f"include /etc/ldap/schema/{schema}.schema" for schema in SCHEMAS),
            *("modulepath /usr/lib/ldap", "moduleload back_mdb"),
            *(f"TLSCertificateFile {certificate}", f"TLSCertificateKeyFile {key}"),
            *("database mdb", f"suffix {self._top}", f"directory {directory / 'data'}"),
            *(f"rootdn {bind_dn}", f"rootpw {password}", "access to * by anonymous auth"),
        ]
        (directory / "slapd.conf").write_text("\n".join(config) + "\n")
        listens = "ldaps:/// ldap://127.0.0.1/"
        _start(self._host, 636, directory, "slapd", "-d0", "-f", "slapd.conf", "-h", listens)
        self.add("", "objectClass: domain")
        for folder in ("cn=accounts,", "cn=users,cn=accounts,", "cn=groups,cn=accounts,"):
            self.add(folder, "objectClass: organizationalRole")

    def add_group(self, name, *users):
        for user in users:
            self.add(self._user(user), "objectClass: inetOrgPerson", "cn: -", "sn: -")
        members = (f"member: {self._user(user)}{self._top}" for user in users)
        self.add(f"cn={name},cn=groups,cn=accounts,", "objectClass: groupOfNames", *members)

    def delete_group(self, name):
        self._change(f"cn={name},cn=groups,cn=accounts,", "changetype: delete")

    def _user(self, name):
        return f"uid={name},cn=users,cn=accounts,"

    def add(self, below, *lines):
        self._change(below, "changetype: add", *lines)

    def _change(self, below, *lines):
        text = "\n".join([f"dn: {below}{self._top}", *lines, ""])
        self._host.run(find("ldapmodify"), "-H", "ldap://127.0.0.1/", *self._login, input=text)


def _identity(directory, name):
    files = [directory / f"{name}.{kind}" for kind in ("crt", "key")]
    for file, text in zip(files, authority.identity(name), strict=True):
        file.write_text(text)
    return map(str, files)


def _start(host, port, directory, program, *arguments, environment=None):
    def listens():
        assert process.poll() is None, (directory / f"{program}.log").read_text()
        return host.run("ss", "-Hltn", "sport", f":{port}").stdout

    with (directory / f"{program}.log").open("w") as log:
        process = subprocess.Popen(
            host.command(find(program), *arguments),
            cwd=directory,
            env={"PATH": os.defpath + ":/usr/sbin", **(environment or {})},
            stdout=log,
            stderr=log,
        )
    wait_until(listens, program, 30)
