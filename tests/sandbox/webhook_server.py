"""An HTTPS server that answers AdmissionReviews with Python functions."""

import base64
import copy
import json
import ssl
import sys
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

from tests.sandbox.audit import PLUGIN_AGENT

SENTINEL_LABEL = "sandbox.test/sentinel"


class Deny(Exception):
    """Raised by a webhook's function to refuse the object."""

    def __init__(self, message: str = "denied", code: int = 403) -> None:
        super().__init__(message)
        self.code = code


class Response:
    """Returned by a webhook's function to give the AdmissionResponse's fields itself."""

    def __init__(self, *, patch: Sequence[dict] = (), **fields) -> None:
        self.fields = {"allowed": True, **fields}
        if patch:
            encoded = base64.b64encode(json.dumps(list(patch)).encode()).decode()
            self.fields = {"patchType": "JSONPatch", "patch": encoded, **self.fields}


@dataclass(frozen=True)
class Raw:
    """An HTTP reply, sent as it is."""

    body: bytes | str = b""
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Call:
    path: str
    headers: Message
    review: dict

    @property
    def request(self) -> dict:
        return self.review["request"]

    @property
    def from_plugin(self) -> bool:
        return self.headers.get("User-Agent", "").startswith(PLUGIN_AGENT)


@dataclass
class Handler:
    function: Callable[[dict, dict], object] | None = None
    raw: Callable[[Call], Raw | None] | None = None
    calls: list[Call] = field(default_factory=list)

    def answer(self, call: Call) -> Raw:
        metadata = (call.request.get("object") or {}).get("metadata", {})
        if SENTINEL_LABEL in (metadata.get("labels") or {}):
            return _review(call, Response())
        self.calls.append(call)
        if self.raw and (reply := self.raw(call)):
            return reply
        decision = self._decide(call.request)
        return decision if isinstance(decision, Raw) else _review(call, decision)

    def _decide(self, request: dict) -> Response | Raw:
        changed = copy.deepcopy(request["object"])
        try:
            returned = self.function(changed, request) if self.function else None
        except Deny as denial:
            return Response(allowed=False, status={"code": denial.code, "message": str(denial)})
        if isinstance(returned, Response | Raw):
            return returned
        return Response(patch=list(_differences(request["object"], changed)))


def _differences(before, after, pointer: str = ""):
    """A JSON patch. Unlike jsonpatch.make_patch it is repeatable and has no moves, as Go's."""
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before | after:
            path = f"{pointer}/{key.replace('~', '~0').replace('/', '~1')}"
            if key not in after:
                yield {"op": "remove", "path": path}
            elif key not in before:
                yield {"op": "add", "path": path, "value": after[key]}
            else:
                yield from _differences(before[key], after[key], path)
    elif isinstance(before, list) and isinstance(after, list):
        for index, (old, new) in enumerate(zip(before, after, strict=False)):
            yield from _differences(old, new, f"{pointer}/{index}")
        for index in reversed(range(len(after), len(before))):
            yield {"op": "remove", "path": f"{pointer}/{index}"}
        for index in range(len(before), len(after)):
            yield {"op": "add", "path": f"{pointer}/{index}", "value": after[index]}
    elif before != after or type(before) is not type(after):
        yield {"op": "replace", "path": pointer, "value": after}


def _review(call: Call, response: Response) -> Raw:
    review = {
        "apiVersion": call.review["apiVersion"],
        "kind": "AdmissionReview",
        "response": {"uid": call.request["uid"], **response.fields},
    }
    return Raw(json.dumps(review))


class _Connection(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1
    server: "WebhookServer"

    def do_POST(self) -> None:
        call = Call(self.path, self.headers, json.loads(self._body()))
        try:
            reply = self.server.handlers[urlsplit(self.path).path].answer(call)
        except Exception as error:
            self.server.errors.append(error)
            reply = Raw(repr(error), status=500)
        body = reply.body.encode() if isinstance(reply.body, str) else reply.body
        self.send_response(reply.status)
        headers = {"Content-Type": "application/json", "Content-Length": str(len(body))}
        for name, value in (headers | reply.headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def _body(self) -> bytes:
        if "Content-Length" in self.headers:
            size = int(self.headers["Content-Length"])
            if len(body := self.rfile.read(size)) < size:
                raise ConnectionResetError("the caller was killed in mid-request")
            return body
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def log_message(self, *_: object) -> None:
        pass


class WebhookServer(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, address: str, certificate: Path, key: Path) -> None:
        super().__init__((address, 0), _Connection)
        self.handlers: dict[str, Handler] = {}
        self.errors: list[Exception] = []
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, key)
        # The handshake then happens in each connection's thread, and holds up no other.
        self.socket = context.wrap_socket(
            self.socket, server_side=True, do_handshake_on_connect=False
        )
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def server_bind(self) -> None:
        # The base class would look the address up in DNS.
        self.socket.bind(self.server_address)
        self.server_port = self.socket.getsockname()[1]

    def handle_error(self, *_: object) -> None:
        error = sys.exc_info()[1]
        if not isinstance(error, OSError):  # Callers may time out or distrust the certificate.
            self.errors.append(error)

    def close(self) -> None:
        self.shutdown()
        self.server_close()
