"""``/healthz``, ``/readyz`` and ``/metrics``, on a port of their own."""

import asyncio
import contextlib
import logging
import os
import socket
from collections.abc import AsyncIterator, Iterator

import uvicorn
from prometheus_client.exposition import choose_encoder
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route, Router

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
    with _listen(options) as listener:
        config = uvicorn.Config(
            _routes(monitor, service),
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            limit_concurrency=100,
            timeout_graceful_shutdown=1,
        )
        server, (address, port, *_) = _Server(config), listener.getsockname()
        serving = asyncio.create_task(server.serve([listener]))
        host = f"[{address}]" if ":" in address else address
        LOG.info("Metrics and health checks are at http://%s:%d", host, port)
        try:
            yield
        finally:
            server.should_exit = True
            await serving


def _routes(monitor: Monitor, service: str) -> Router:
    scheduler: SchedulerMetrics | None = None

    def measure(loop: SchedulingLoop) -> None:
        nonlocal scheduler
        scheduler = SchedulerMetrics(loop)

    monitor.on_placer = measure

    async def health(_: Request) -> Response:
        return JSONResponse({"service": service, "phase": monitor.phase})

    async def readiness(_: Request) -> Response:
        checks = await monitor.check()
        ready = monitor.is_ready(checks)
        report = {"service": service, "ready": ready, "phase": monitor.phase, "checks": checks}
        return JSONResponse(report, 200 if ready else 503)

    async def metrics(request: Request) -> Response:
        checks = await monitor.check()
        registry = registry_of(service, monitor.is_ready(checks), checks, scheduler, monitor.lags())
        encode, media_type = choose_encoder(request.headers.get("Accept", ""))
        return Response(encode(registry), headers={"Content-Type": media_type})

    return Router(
        [Route("/healthz", health), Route("/readyz", readiness), Route("/metrics", metrics)]
    )


def _listen(options: MonitoringSettings) -> socket.socket:
    family = socket.AF_INET6 if ":" in options.listen else socket.AF_INET
    try:
        return socket.create_server((options.listen, options.port), family=family)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise KilonovaError(
            f"[monitoring] cannot listen on {options.listen}, port {options.port}: {cause}. "
            "Each service on a machine needs a port of its own."
        ) from None


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """This goes on answering while the service stops."""
        yield
