"""The web server for ``/healthz``, ``/readyz`` and ``/metrics``, on a port of its own."""

import contextlib
import logging
import os
import socket
from collections.abc import AsyncIterator

from prometheus_client.exposition import choose_encoder
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route, Router

from ...api.http_server import host_and_port, open_listener, serve_http
from ...objects.errors import KilonovaError
from ...scheduler.loop import SchedulingLoop
from ...settings.sections.monitoring import MonitoringSettings
from .metrics import SchedulerMetrics, registry_of
from .monitor import Monitor

LOG = logging.getLogger(__name__)


@contextlib.asynccontextmanager
async def serve_monitor(
    options: MonitoringSettings, monitor: Monitor, service: str
) -> AsyncIterator[None]:
    """Serve the health checks and metrics inside the block."""
    with _listen(options) as listener:
        app = _routes(monitor, service)
        async with serve_http(app, listener, max_connections=100, timeout_graceful_shutdown=1):
            address = host_and_port(*listener.getsockname()[:2])
            LOG.info("Metrics and health checks are at http://%s", address)
            yield


def _routes(monitor: Monitor, service: str) -> Router:
    scheduler: SchedulerMetrics | None = None

    def measure(loop: SchedulingLoop) -> None:
        nonlocal scheduler
        scheduler = SchedulerMetrics(loop, monitor.bridge_watch)

    monitor.on_scheduler = measure

    async def health(_: Request) -> Response:
        return JSONResponse({"service": service, "phase": monitor.phase})

    async def readiness(_: Request) -> Response:
        checks = await monitor.check()
        ready = monitor.is_ready(checks)
        report = {"service": service, "ready": ready, "phase": monitor.phase, "checks": checks}
        return JSONResponse(report, 200 if ready else 503)

    async def metrics(request: Request) -> Response:
        checks = await monitor.check()
        registry = registry_of(
            service,
            monitor.is_ready(checks),
            checks,
            scheduler,
            monitor.lags(),
            monitor.shadow_calls,
        )
        encode, media_type = choose_encoder(request.headers.get("Accept", ""))
        return Response(encode(registry), headers={"Content-Type": media_type})

    return Router(
        [Route("/healthz", health), Route("/readyz", readiness), Route("/metrics", metrics)]
    )


def _listen(options: MonitoringSettings) -> socket.socket:
    assert options.port is not None
    try:
        return open_listener(options.listen, options.port)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise KilonovaError(
            f"[monitoring] cannot listen on {options.listen}, port {options.port}: {cause}. "
            "Each service on a machine needs a port of its own."
        ) from None
