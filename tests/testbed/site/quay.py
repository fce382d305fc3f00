"""quay.io, as far as `oc image info` reads it: manifests and configs, and no layers."""

import hashlib
import json

ROOT = "https://quay.io/v2"
OKDERATORS = "okderators/catalog-index"
OKDERATORS_TAGS = "4.18", "4.19", "4.20", "4.21", "5.0", "latest"
_DOCKER = "application/vnd.docker"


def publish_defaults(internet):
    internet.publish(
        f"{ROOT}/",
        b'{"errors": [{"code": "UNAUTHORIZED"}]}',
        status=401,
        headers={
            "Docker-Distribution-API-Version": "registry/2.0",
            "WWW-Authenticate": f'Bearer realm="{ROOT}/auth",service="quay.io"',
        },
    )
    internet.publish(f"{ROOT}/auth", b'{"token": "anonymous"}')
    for tag in OKDERATORS_TAGS:
        publish_image(internet, OKDERATORS, tag, tags=[tag])


def publish_image(internet, repository, name, architecture="amd64", tags=(), root=ROOT):
    """Returns its descriptor. `name` makes it differ from other images."""
    platform = {"os": "linux", "architecture": architecture}
    config = platform | {"config": {"Labels": {"name": name}}, "rootfs": {"type": "layers"}}
    repository = f"{root}/{repository}"
    blob = _publish(internet, f"{repository}/blobs", f"{_DOCKER}.container.image.v1+json", config)
    manifest = _publish_manifest(internet, repository, "v2", {"config": blob, "layers": []}, tags)
    return manifest | {"platform": platform}


def publish_list(internet, repository, images):
    return _publish_manifest(internet, f"{ROOT}/{repository}", "list.v2", {"manifests": images})


def _publish_manifest(internet, repository, kind, fields, tags=()):
    media_type = f"{_DOCKER}.distribution.manifest.{kind}+json"
    manifest = {"schemaVersion": 2, "mediaType": media_type, **fields}
    return _publish(internet, f"{repository}/manifests", media_type, manifest, tags)


def _publish(internet, folder, media_type, value, tags=()):
    content = json.dumps(value).encode()
    digest = f"sha256:{hashlib.sha256(content).hexdigest()}"
    headers = {"Content-Type": media_type, "Docker-Content-Digest": digest}
    for reference in (digest, *tags):
        internet.publish(f"{folder}/{reference}", content, headers=headers)
    return {"mediaType": media_type, "digest": digest, "size": len(content)}
