"""The connection to libvirt, which is opened again whenever it is found dead."""

import contextlib
import importlib
import queue
import threading
from collections.abc import Iterator
from typing import Any

from ....objects.errors import KilonovaError, Unavailable
from ....settings import hide_password
from ....text import printable

_SECONDS_TO_OPEN = 30.0


class LibvirtFailure(KilonovaError):
    """libvirt refused a call, or went away during it."""


class LibvirtConnection:
    """Opens libvirt when it is needed, and turns its errors into ours."""

    def __init__(self, uri: str) -> None:
        try:
            # An extra, which most machines that import kilonova do not have.
            self.api: Any = importlib.import_module("libvirt")
        except ImportError as error:
            raise KilonovaError(
                f"The libvirt driver needs libvirt-python ({error}). "
                "Install it with: pip install 'kilonova[libvirt]'"
            ) from None
        # Each error is raised as well, and by default libvirt would also print it.
        self.api.registerErrorHandler(lambda context, error: None, None)
        self._uri = uri
        self._lock = threading.Lock()
        self._open: Any = None

    @contextlib.contextmanager
    def to(self, purpose: str) -> Iterator[Any]:
        """Yield a live ``virConnect``. A failure reads "libvirt could not PURPOSE: CAUSE"."""
        try:
            yield self._live()
        except self.api.libvirtError as error:
            raise LibvirtFailure(f"libvirt could not {purpose}: {self._cause(error)}") from None

    @contextlib.contextmanager
    def ignoring(self, *codes: str) -> Iterator[None]:
        """Suppress the libvirt errors that have these names, without the prefix ``VIR_ERR_``."""
        try:
            yield
        except self.api.libvirtError as error:
            if all(error.get_error_code() != getattr(self.api, f"VIR_ERR_{c}") for c in codes):
                raise

    def _live(self) -> Any:
        with self._lock:
            if self._open is not None:
                # isAlive() says yes until a call has failed, so it takes a real call to know.
                with contextlib.suppress(self.api.libvirtError):
                    self._open.getLibVersion()
                    return self._open
            self._open = None  # it closes once no other thread is using it
            self._open = self._connect()
            return self._open

    def _connect(self) -> Any:
        """Open libvirt in a thread, as it has no timeout and would wait forever for a peer."""
        outcomes: queue.SimpleQueue[Any] = queue.SimpleQueue()

        def attempt() -> None:
            try:
                outcomes.put(self.api.open(self._uri))
            except Exception as error:
                outcomes.put(error)

        threading.Thread(target=attempt, name="libvirt-open", daemon=True).start()
        try:
            outcome = outcomes.get(timeout=_SECONDS_TO_OPEN)
        except queue.Empty:
            outcome = TimeoutError(f"no answer in {_SECONDS_TO_OPEN:g} s")
        if isinstance(outcome, Exception):
            raise Unavailable(
                f"Cannot reach libvirt at {printable(hide_password(self._uri))} "
                f"([libvirt] connection_uri): {self._cause(outcome)}"
            )
        return outcome

    def _cause(self, error: Exception) -> str:
        text = str(error).replace(self._uri, hide_password(self._uri))
        return printable(" ".join(text.split()))
