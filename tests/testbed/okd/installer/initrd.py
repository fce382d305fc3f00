"""Initial RAM disks: `newc` cpio archives end to end, each plain, gzip or xz.

The format is Linux's Documentation/driver-api/early-userspace/buffer-format.rst.
"""

import lzma
import stat
import zlib
from pathlib import PurePosixPath

MAGIC, HEADER_SIZE, TRAILER = b"070701", 110, "TRAILER!!!"


def padded(data):
    return data + bytes(-len(data) % 4)


def pack(files):
    """One plain archive of `files`, a mapping of relative path to content."""
    folders = {str(parent) for name in files for parent in PurePosixPath(name).parents} - {"."}
    members = [(name, stat.S_IFDIR, b"") for name in sorted(folders)]
    members += [(name, stat.S_IFREG, content) for name, content in files.items()]
    archive = b""
    for inode, (name, kind, content) in enumerate([*members, (TRAILER, 0, b"")], start=1):
        numbers = (inode, kind | 0o755, 0, 0, 1, 0, len(content), 0, 0, 0, 0, len(name) + 1, 0)
        header = MAGIC + b"".join(b"%08X" % number for number in numbers)
        archive += padded(header + name.encode() + b"\0") + padded(content)
    return archive


def unpack(data):
    """The regular files in all archives of `data`. Raises ValueError where Linux gives up."""
    files = {}
    while data := data.lstrip(b"\0"):
        if data.startswith(MAGIC):
            mode, size, name_size = (int(data[at : at + 8], 16) for at in (14, 54, 94))
            name = data[HEADER_SIZE : HEADER_SIZE + name_size - 1].decode()
            start = len(padded(data[: HEADER_SIZE + name_size]))
            if stat.S_ISREG(mode):
                files[name.removeprefix("./")] = data[start : start + size]
            data = data[start + size :]
        else:
            archive, data = _decompress(data)
            files |= unpack(archive)
    return files


def _decompress(data):
    is_xz = data.startswith(b"\xfd7zXZ")
    stream = lzma.LZMADecompressor() if is_xz else zlib.decompressobj(wbits=31)
    try:
        archive = stream.decompress(data)
    except (lzma.LZMAError, zlib.error) as error:
        raise ValueError("invalid magic at start of compressed archive") from error
    if not stream.eof:
        raise ValueError("the compressed archive is cut short")
    if is_xz and stream.check not in (lzma.CHECK_NONE, lzma.CHECK_CRC32):
        raise ValueError("Input was encoded with settings that are not supported by this decoder")
    return archive, stream.unused_data
