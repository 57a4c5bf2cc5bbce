"""A private HAProxy in front of one HTTP port."""

from pathlib import Path

from .certificates import make_certificates
from .process import Process
from .server import HOST, PrivateServer, find_program

CONFIGURATION = """\
global
    nbthread 1
    maxconn 200
defaults
    mode http
    timeout connect 30s
    timeout client 5m
    timeout server 5m
listen api
    bind {bind}
    http-request del-header Forwarded
    http-request del-header X-Forwarded-Host
    http-request del-header X-Forwarded-Prefix
    http-request set-header X-Forwarded-Proto {scheme}
{prefix_rules}
    server api {backend}
"""
PREFIX_RULES = """\
    http-request deny deny_status 404 unless {{ path {prefix} }} || {{ path_beg {prefix}/ }}
    http-request replace-path ^{prefix}/?(.*) /\\1
    http-request set-header X-Forwarded-Prefix {prefix}
"""


class HAProxy(PrivateServer):
    """Ends TLS, and passes requests on to ``backend_port`` with ``X-Forwarded-Proto``.

    With a ``prefix``, such as ``/cloud``, it serves only the paths under that. It removes the
    prefix, and names it in ``X-Forwarded-Prefix``. Clients use ``url``, and trust ``ca_file``.
    """

    ready_text = "Loading success"

    def __init__(self, backend_port: int, prefix: str = "", tls: bool = True) -> None:
        super().__init__()
        self._program = find_program("haproxy", "haproxy", ["/usr/sbin"])
        self._backend_port, self._prefix, self._tls = backend_port, prefix, tls
        self._scheme = "https" if tls else "http"
        self.url = f"{self._scheme}://{HOST}:{self.port}{prefix}"

    @property
    def ca_file(self) -> Path:
        return self.folder / "ca.pem"

    def _prepare(self) -> None:
        bind = f"{HOST}:{self.port}"
        if self._tls:
            make_certificates(self.folder)
            (self.folder / "server.key").rename(self.folder / "server.pem.key")
            bind += " ssl crt server.pem"
        text = CONFIGURATION.format(
            bind=bind,
            scheme=self._scheme,
            prefix_rules=PREFIX_RULES.format(prefix=self._prefix) if self._prefix else "",
            backend=f"{HOST}:{self._backend_port}",
        )
        (self.folder / "haproxy.cfg").write_text(text)

    def _launch(self, log: Path) -> Process:
        # Only with -W, a master and a worker, does it say when it is ready.
        return Process([self._program, "-W", "-db", "-f", "haproxy.cfg"], log)
