"""Storages and their files. Rules: pve-storage, src/PVE/API2/Storage/."""

import hashlib
import io
import re
import shutil
import uuid

from ..errors import Refusal, bad_parameter, flag
from ..fetching import fetch
from ..storages import FILE_BASED, Volume
from .routing import route

STORAGE = "/nodes/{node}/storage/{storage}"
TO_LOOK = ("Datastore.Audit", "Datastore.AllocateSpace")
EXTENSIONS = {"iso": ("iso", "img"), "import": ("qcow2", "raw", "vmdk", "ova")}


@route("GET /storage")
def definitions(call):
    return [_definition(storage) for storage in _visible(call)]


@route("GET /storage/{storage}")
def definition(call):
    name = call.path["storage"]
    call.token.require(f"/storage/{name}", "Datastore.Allocate")
    if name not in call.proxmox.storages:
        raise Refusal(f"storage '{name}' does not exist")
    return _definition(call.proxmox.storages[name])


@route("GET /nodes/{node}/storage")
def statuses(call, *, content=None, storage=None, enabled="0"):
    found = [
        {"storage": each.name, **_status(each, call.host.name)}
        for each in _visible(call)
        if storage in (None, each.name) and (not content or each.content & set(content.split(",")))
    ]
    return [entry for entry in found if entry["enabled"] or not flag("enabled", enabled)]


@route(f"GET {STORAGE}/status")
def status(call):
    return _status(call.storage(*TO_LOOK), call.host.name)


@route(f"GET {STORAGE}/content")
def listing(call, *, content=None, vmid=None):
    storage = call.storage(*TO_LOOK)
    return [
        {
            "volid": volume.id,
            "content": volume.content,
            "format": volume.format,
            "size": volume.size,
        }
        | ({"vmid": volume.vm_id} if volume.vm_id else {})
        for volume in list(storage.volumes(call.host.name).values())
        if volume.content in storage.content
        and content in (None, volume.content)
        and vmid in (None, str(volume.vm_id))
        and _may_access(call.token, storage, volume)
    ]


def _may_access(token, storage, volume):
    """check_volume_access in src/PVE/Storage.pm."""
    if token.may(f"/storage/{storage.name}", "Datastore.Allocate") or not volume.vm_id:
        return True
    needed = "VM.Backup" if volume.content == "backup" else "VM.Config.Disk"
    return token.may(f"/vms/{volume.vm_id}", needed)


@route(f"GET {STORAGE}/content/(?P<volume>.+)")
def attributes(call):
    storage, name = call.storage(*TO_LOOK), call.path["volume"]
    volume_id = name if ":" in name else f"{storage.name}:{name}"
    volume = call.proxmox.volume(call.host.name, volume_id)
    path = f"/{volume.id.replace(':', '/')}"
    return {"path": path, "format": volume.format, "size": volume.size, "used": volume.size}


@route(f"DELETE {STORAGE}/content/(?P<volume>.+)", task=True)
def delete(call):
    storage, name = call.storage("Datastore.Allocate"), call.path["volume"]
    volume_id = name if ":" in name else f"{storage.name}:{name}"

    def work(_log):
        # Proxmox neither minds a file that is already gone, nor one that a VM has attached.
        volume = storage.volumes(call.host.name).pop(volume_id, None)
        if volume and volume.content != "images":
            volume.file.unlink()

    return call.task("imgdel", storage.name, work)


@route(f"POST {STORAGE}/upload", task=True)
def upload(call, *, content, filename, checksum=None, checksum_algorithm=None):
    if isinstance(filename, str):
        raise Refusal("missing temporary file name")
    storage, volume_id = _destination(call, content, filename.name)

    def work(log):
        log(f"starting file import to {volume_id}")
        _store(call, storage, volume_id, io.BytesIO(filename.data), checksum, checksum_algorithm)

    return call.task("imgcopy", "", work)


@route(f"POST {STORAGE}/download-url", task=True)
def download(
    call, *, content, filename, url, checksum=None, checksum_algorithm=None, verify_certificates="1"
):
    storage, volume_id = _destination(call, content, filename)
    _require_network_access(call)
    verify = flag("verify-certificates", verify_certificates)

    def work(log):
        if volume_id in storage.volumes(call.host.name):
            raise Refusal(f"refusing to override existing file '{volume_id}'")
        log(f"downloading {url} to {volume_id}")
        with fetch(call.proxmox.site, "GET", url, verify=verify) as response:
            _store(call, storage, volume_id, response, checksum, checksum_algorithm)

    return call.task("download", filename, work)


@route("GET /nodes/{node}/query-url-metadata")
def url_metadata(call, *, url, verify_certificates="1"):
    _require_network_access(call)
    verify = flag("verify-certificates", verify_certificates)
    with fetch(call.proxmox.site, "HEAD", url, verify=verify) as response:
        return {"filename": url.rpartition("/")[2], "size": int(response.headers["Content-Length"])}


def _require_network_access(call):
    if not {"Sys.Audit", "Sys.Modify"} <= call.token.privileges("/"):
        call.token.require(f"/nodes/{call.host.name}", "Sys.AccessNetwork")


def _destination(call, content, file_name):
    storage = call.storage("Datastore.AllocateTemplate")
    if content not in EXTENSIONS or (content == "import" and call.proxmox.release < (8, 3)):
        raise bad_parameter(
            "content", f"value '{content}' does not have a value in the enumeration"
        )
    if storage.type not in FILE_BASED:
        raise Refusal(f"can't upload to storage type '{storage.type}', not a file based storage!")
    file_name = re.sub(r"[^\w.+=-]", "_", file_name.rpartition("/")[2])
    extension = file_name.rpartition(".")[2]
    too_early = content == "import" and extension != "ova" and call.proxmox.release < (8, 4)
    if extension not in EXTENSIONS[content] or too_early:
        raise bad_parameter("filename", "invalid filename or wrong extension")
    if content not in storage.content:
        raise Refusal(f"storage '{storage.name}' is not configured for content-type '{content}'")
    return storage, f"{storage.name}:{content}/{file_name}"


def _store(call, storage, volume_id, source, checksum, algorithm):
    path = call.proxmox.directory / f"file-{uuid.uuid4()}"
    try:
        with path.open("w+b") as file:
            shutil.copyfileobj(source, file)
            size = file.tell()
            if getattr(source, "length", 0):
                raise Refusal("download failed: connection closed early")
            if size > storage.available(call.host.name):
                raise Refusal("write failed: No space left on device")
            file.seek(0)
            if checksum and (got := hashlib.file_digest(file, algorithm).hexdigest()) != checksum:
                raise Refusal(f"checksum mismatch: got '{got}' != expect '{checksum}'")
    except Exception:
        path.unlink()
        raise
    content = volume_id.partition(":")[2].partition("/")[0]
    file_format = "iso" if content == "iso" else volume_id.rpartition(".")[2]
    storage.volumes(call.host.name)[volume_id] = Volume(volume_id, content, file_format, size, path)


def _visible(call):
    storages = call.proxmox.storages.values()
    return [each for each in storages if call.token.may(f"/storage/{each.name}", *TO_LOOK)]


def _definition(storage):
    entry = {"storage": storage.name, "type": storage.type}
    entry["content"] = ",".join(sorted(storage.content))
    if storage.shared:
        entry["shared"] = 1
    if not storage.enabled:
        entry["disable"] = 1
    if storage.hosts is not None:
        entry["nodes"] = ",".join(sorted(storage.hosts))
    return entry


def _status(storage, host):
    usable = int(storage.enabled and storage.is_on(host))
    return {
        "type": storage.type,
        "content": ",".join(sorted(storage.content)),
        "shared": int(storage.shared),
        "enabled": usable,
        "active": usable,
        "total": usable * (storage.total_gib << 30),
        "used": usable * storage.used(host),
        "avail": usable * storage.available(host),
    }
