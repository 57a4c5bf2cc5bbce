"""Stand-ins for the image and network services: any image exists, and no port does."""

import contextlib
import json
import threading
import uuid
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from kilonova.testing.server import HOST

IMAGE = {
    "name": "image",
    "status": "active",
    "visibility": "public",
    "disk_format": "raw",
    "container_format": "bare",
    "size": 1,
    "min_disk": 0,
    "min_ram": 0,
}
SCHEMA = {"name": "image", "properties": {name: {} for name in ("id", *IMAGE)}}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        match urlsplit(self.path).path.strip("/").split("/"):
            case ["v2", "schemas", "image"]:
                self._answer(200, SCHEMA)
            case ["v2", "images", image_id]:
                self._answer(200, IMAGE | {"id": image_id})
            case ["v2.0", collection]:
                self._answer(200, {collection.replace("-", "_"): []})
            case _:
                self._answer(404, {})

    def do_POST(self) -> None:
        """The snapshot of a server that is shelved."""
        self.rfile.read(int(self.headers["Content-Length"]))
        self._answer(201, IMAGE | {"id": str(uuid.uuid4())})

    def do_DELETE(self) -> None:
        self._answer(200, {})

    def log_message(self, format: str, *arguments: object) -> None:
        pass

    def _answer(self, status: int, document: object) -> None:
        body = json.dumps(document).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@contextlib.contextmanager
def serve_neighbours() -> Iterator[str]:
    """Give the URL at which both answer."""
    with ThreadingHTTPServer((HOST, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://{HOST}:{server.server_port}"
        finally:
            server.shutdown()
