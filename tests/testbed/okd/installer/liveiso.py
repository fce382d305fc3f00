"""A CoreOS live ISO and its two embed areas, after coreos-installer's src/live/embed.rs."""

import gzip
import json
import struct

from . import initrd

SECTOR = 2048
ROOT_RECORD = 16 * SECTOR + 156


class LiveIso:
    def __init__(self, data):
        if data[16 * SECTOR : 16 * SECTOR + 6] != b"\x01CD001":
            raise ValueError("not an ISO 9660 image")
        self.data = bytearray(data)

    def read(self, path):
        return bytes(self.data[self._locate(path)])

    def embed_ignition(self, config):
        area = self._locate(json.loads(self.read("coreos/igninfo.json"))["file"])
        self._fill(area, gzip.compress(initrd.pack({"config.ign": config})), b"\0")

    def default_kernel_arguments(self):
        return json.loads(self.read("coreos/kargs.json"))["default"]

    def set_kernel_arguments(self, arguments):
        layout = json.loads(self.read("coreos/kargs.json"))
        for file in layout["files"]:
            start = self._locate(file["path"]).start + file["offset"]
            content = (arguments + file["end"]).encode()
            self._fill(slice(start, start + layout["size"]), content, file["pad"].encode())

    def _fill(self, area, content, padding):
        size = area.stop - area.start
        if len(content) > size:
            raise ValueError(f"too large for the embed area: {len(content)} > {size}")
        self.data[area] = content.ljust(size, padding)

    def _locate(self, path):
        extent = self._extent(ROOT_RECORD)
        for part in path.strip("/").upper().split("/"):
            stem, dot, extension = part.partition(".")
            entries = dict(self._entries(extent))
            if (extent := entries.get(stem[:8] + dot + extension[:3])) is None:
                raise ValueError(f"the image has no {path}")
        return extent

    def _extent(self, record):
        sector, size = struct.unpack_from("<I4xI", self.data, record + 2)
        return slice(sector * SECTOR, sector * SECTOR + size)

    def _entries(self, folder):
        record = folder.start
        while record < folder.stop:
            if length := self.data[record]:
                name = self.data[record + 33 : record + 33 + self.data[record + 32]].decode()
                yield name.removesuffix(";1").removesuffix("."), self._extent(record)
            # Records never span sectors: a zero length pads to the next one.
            record += length or SECTOR - record % SECTOR
