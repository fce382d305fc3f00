"""Writing Ignition configs, specification 3.2."""

import base64


def data_url(content):
    return "data:text/plain;charset=utf-8;base64," + base64.b64encode(content.encode()).decode()


def config(files, ssh_keys=()):
    """A config that writes `files`, a mapping of path to text, and lets `ssh_keys` in as core."""
    entries = [
        {"path": path, "mode": 0o600, "overwrite": True, "contents": {"source": data_url(text)}}
        for path, text in files.items()
    ]
    return {
        "ignition": {"version": "3.2.0"},
        "passwd": {"users": [{"name": "core", "sshAuthorizedKeys": list(ssh_keys)}]},
        "storage": {"files": entries},
    }


def pointer(host, role, authority):
    """A config that only says where the machine config server is."""
    return {
        "ignition": {
            "version": "3.2.0",
            "config": {"merge": [{"source": f"https://{host}:22623/config/{role}"}]},
            "security": {"tls": {"certificateAuthorities": [{"source": data_url(authority)}]}},
        }
    }
