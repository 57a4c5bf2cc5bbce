"""A stand-in for Neutron, with only the ports and subnets that routed networks are read from."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from kilonova.testing.server import HOST


class FakeNeutron:
    """Its methods have the names and results of python-neutronclient's."""

    def __init__(self):
        self.ports, self.subnets, self.tokens = {}, {}, []

    def list_extensions(self):
        return {"extensions": [{"alias": "segment", "name": "Segment"}]}

    def show_port(self, id_, **_):
        return {"port": self.ports[id_]}

    def show_subnet(self, id_):
        return {"subnet": self.subnets[id_]}

    def list_subnets(self, network_id, **_):
        return {"subnets": [s for s in self.subnets.values() if s["network_id"] == network_id]}

    def get(self, path):
        url = urlsplit(path)
        match url.path.strip("/").split("/"):
            case ["v2.0", "ports", id_]:
                return self.show_port(id_)
            case ["v2.0", "subnets", id_]:
                return self.show_subnet(id_)
            case ["v2.0", "subnets"]:
                return self.list_subnets(*parse_qs(url.query)["network_id"])
        raise KeyError(path)

    @contextlib.contextmanager
    def serving(self):
        """Give the URL at which it answers."""
        neutron = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                neutron.tokens.append(self.headers["X-Auth-Token"])
                try:
                    status, document = 200, neutron.get(self.path)
                except KeyError:
                    status, document = 404, {}
                self.send_response(status)
                self.end_headers()
                self.wfile.write(json.dumps(document).encode())

            def log_message(self, *arguments):
                pass

        with ThreadingHTTPServer((HOST, 0), Handler) as server:
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
            try:
                yield f"http://{HOST}:{server.server_port}"
            finally:
                server.shutdown()
