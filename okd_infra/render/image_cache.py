"""A pull-through cache of the release's images, on the first helper.

docker-registry logs in upstream and serves manifests. nginx, in front of it, caches the layers:
unlike the registry, it downloads a layer once for concurrent clients, and it evicts layers when the
disk fills. If the cache fails, it serves no manifest, and clients then use the source.
"""

import base64
from collections.abc import Iterator
from typing import Any

from okd_infra.distros import Distro
from okd_infra.onhelper import paths
from okd_infra.plan import Plan
from okd_infra.plan.mirrors import CACHE_PORT, RELEASE_REGISTRY, cache_address, release_repositories
from okd_infra.render import certificates
from okd_infra.render.credentials import Credentials, registry_login
from okd_infra.render.files import UNITS, File, Part, Service, as_yaml, template

_REGISTRY = "127.0.0.1:5001"
_LAYERS = "/var/cache/okd-infra-images"
_GUARD = "okd-infra-cache-guard"
_CERTIFICATE = f"{paths.CONFIG}/image-cache.pem"


def ca_certificate(plan: Plan, credentials: Credentials) -> str:
    """The image cache's CA certificate in PEM, which the cluster must trust."""
    return certificates.derive(plan, credentials).ca if cache_address(plan) else ""


def nginx_section(plan: Plan, credentials: Credentials) -> str:
    if not cache_address(plan):
        return ""
    return template(
        "image-cache/nginx.conf",
        port=CACHE_PORT,
        registry=_REGISTRY,
        repositories=release_repositories(plan),
        layers=_LAYERS,
        guard=_GUARD,
        certificate=_CERTIFICATE,
        serial=certificates.derive(plan, credentials).serial,
    )


def parts(plan: Plan, credentials: Credentials, distro: Distro) -> Iterator[Part]:
    """The image cache's services. They precede nginx, whose config check reads the certificate."""
    if not cache_address(plan):
        return
    config, environment = "/etc/docker/registry/config.yml", f"{paths.CONFIG}/image-cache.env"
    unit = template(
        "image-cache/registry.service",
        repositories=release_repositories(plan),
        config=config,
        environment=environment,
    )
    text = as_yaml(_registry_config(plan, credentials))
    yield Part(
        # No port is probed: it is closed while upstream is down, which must not stop an install.
        Service("image-cache", "docker-registry"),
        (
            File(config, text, 0o640, needs_restart=True, group="docker-registry"),
            File(environment, _proxy_environment(credentials), 0o600, needs_restart=True),
            File(f"{UNITS}/docker-registry.service.d/okd-infra.conf", unit, needs_restart=True),
        ),
        distro.packages["cache"],
    )
    script = f"{paths.LIBRARY}/cache-guard.sh"
    unit = template("image-cache/guard.service", script=script, guard=_GUARD)
    yield Part(
        Service(
            "image-cache-guard",
            _GUARD,
            opens=(f"{CACHE_PORT}/tcp",),
            after_removal=(("rm", "-rf", _LAYERS),),
        ),
        (
            File(_CERTIFICATE, certificates.derive(plan, credentials).server, 0o600),
            File(script, template("image-cache/guard.sh"), needs_restart=True),
            File(f"{UNITS}/{_GUARD}.service", unit, needs_restart=True),
        ),
    )


def _registry_config(plan: Plan, credentials: Credentials) -> dict[str, Any]:
    return {
        "version": "0.1",
        "log": {"level": "error", "accesslog": {"disabled": True}},
        "http": {"addr": _REGISTRY},
        "storage": {
            "filesystem": {"rootdirectory": "/run/docker-registry"},
            "delete": {"enabled": True},
        },
        "proxy": {"remoteurl": f"https://{RELEASE_REGISTRY}", **_login(plan, credentials)},
    }


def _login(plan: Plan, credentials: Credentials) -> dict[str, str]:
    repository = f"{RELEASE_REGISTRY}/{release_repositories(plan)[1]}"
    if not (login := registry_login(credentials.pull_secret, repository)):
        return {}
    username, _, password = base64.b64decode(login).decode(errors="replace").partition(":")
    return {"username": username, "password": password}


def _proxy_environment(credentials: Credentials) -> str:
    proxy = credentials.proxy
    if not (proxy and proxy.https):
        return ""
    return f"HTTPS_PROXY={proxy.https}\nNO_PROXY={','.join(proxy.no_proxy)}\n"
