"""HTTP as pveproxy speaks it. Rules: pve-http-server, src/PVE/APIServer/AnyEvent.pm."""

import json
import re
import traceback
from dataclasses import dataclass
from urllib.parse import parse_qsl, unquote, urlsplit

from ..site import web
from . import api
from .errors import Refusal

PREFIX = "/api2/json"
PART = re.compile(rb'(?i:content-disposition): form-data; name="([^"]*)"(?:; filename="([^"]*)")?')
UPLOAD_FIELDS = ["content", "checksum-algorithm", "checksum", "filename"]


@dataclass(frozen=True)
class Upload:
    name: str
    data: bytes


class Handler(web.Handler):
    def do_GET(self):
        try:
            self._reply(200, None, {"data": self._answer()})
        except Refusal as refusal:
            body = {"data": None, "message": f"{refusal.message}\n"}
            if refusal.errors:
                body["errors"] = refusal.errors
            self._reply(refusal.status, refusal.message.splitlines()[0], body)
        except OSError:
            raise
        except Exception:
            self._reply(500, "the stand-in broke", {"message": traceback.format_exc()})

    do_POST = do_PUT = do_DELETE = do_GET

    def _answer(self):
        proxmox, url = self.server.owner, urlsplit(self.path)
        if not proxmox.endpoint_is_up:
            raise ConnectionResetError
        if self.headers["Transfer-Encoding"]:
            self.close_connection = True
            raise Refusal("chunked transfer encoding not supported", 501)
        length = int(self.headers["Content-Length"] or 0)
        body = self._read(length, proxmox.patience)
        if len(body) < length:
            raise ConnectionResetError
        if not url.path.startswith(PREFIX):
            raise Refusal(f"no such file '{url.path}'")
        request = f"{self.command} {unquote(url.path.removeprefix(PREFIX)).rstrip('/')}"
        proxmox.requests.append(request)
        if not self.headers["Authorization"]:
            raise Refusal("No ticket", 401)
        scheme, _, text = self.headers["Authorization"].partition("=")
        if not (token := scheme == "PVEAPIToken" and proxmox.token_for(text)):
            raise Refusal("Authentication failed!", 401)
        proxmox.asking.token = token
        if body and self.command in ("GET", "DELETE"):
            raise Refusal(f"Unexpected content for method '{self.command}'", 501)
        parameters = dict(parse_qsl(url.query, keep_blank_values=True)) | self._form(body)
        return api.answer(proxmox, request, parameters)

    def _read(self, length, patience):
        """A time-out closes the connection, with no answer."""
        self.connection.settimeout(patience)
        body = self.rfile.read(length)
        self.connection.settimeout(None)
        return body

    def _form(self, body):
        match self.headers.get_content_type():
            case "multipart/form-data":
                return _multipart(body, self.headers.get_boundary().encode())
            case "application/json" if body:
                values = json.loads(body).items()
                return {k: str(int(v) if isinstance(v, bool) else v) for k, v in values}
        return dict(parse_qsl(body.decode(), keep_blank_values=True))

    def _reply(self, status, reason, document):
        body = json.dumps(document).encode()
        self.send_head(status, len(body), {"Content-Type": "application/json"}, reason)
        self.wfile.write(body)


def _multipart(body, boundary):
    fields = {}
    for part in (b"\r\n" + body).split(b"\r\n--" + boundary)[1:-1]:
        head, _, value = part.partition(b"\r\n\r\n")
        name, file_name = PART.search(head).groups()
        fields[name.decode()] = Upload(file_name.decode(), value) if file_name else value.decode()
    # pveproxy reads the fields in one fixed order, with the file last.
    if list(fields) != [name for name in UPLOAD_FIELDS if name in fields]:
        raise Refusal(f"wrong fields {list(fields)} for file upload, expected {UPLOAD_FIELDS}", 501)
    return fields
