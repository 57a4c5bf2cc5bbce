"""The log, on standard error: text or JSON, with the id of the request that is being served."""

import contextlib
import json
import logging
import sys
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from logging.handlers import BufferingHandler

from ...rpc import current_request_id
from ...settings.options import DefaultSettings
from ...text import printable


@contextlib.contextmanager
def held_records() -> Iterator[list[logging.LogRecord]]:
    """Keep what is logged meanwhile, for ``start_logging`` to write."""
    holder = BufferingHandler(sys.maxsize)
    logging.root.addHandler(holder)
    try:
        yield holder.buffer
    finally:
        logging.root.removeHandler(holder)


def start_logging(
    options: DefaultSettings, service: str, early: Iterable[logging.LogRecord] = ()
) -> None:
    """Log to standard error from now on, starting with the ``early`` records."""
    handler = logging.StreamHandler()
    handler.setFormatter(
        _JsonFormatter(service, options.host) if options.use_json else _TextFormatter()
    )
    logging.basicConfig(handlers=[handler])
    logging.captureWarnings(options.use_json)
    logging.getLogger("kilonova").setLevel(logging.DEBUG if options.debug else logging.INFO)
    # The store reports an outage itself, in one line.
    logging.getLogger("sqlalchemy.pool").setLevel(logging.CRITICAL)
    logging.getLogger("asyncmy").setLevel(logging.ERROR)
    for record in early:
        handler.handle(record)


class _TextFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        request = f"[{printable(known)}] " if (known := current_request_id.get()) else ""
        heading = f"{self.formatTime(record)} {record.levelname} {record.name}"
        # Later lines are indented, so that a line in a user's text cannot pass for a record.
        lines = map(printable, record.message.rstrip().split("\n"))
        return f"{heading} {request}" + "\n    ".join(lines)


class _JsonFormatter(logging.Formatter):
    def __init__(self, service: str, host: str) -> None:
        super().__init__()
        self._origin = {"service": service, "host": host}

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            **self._origin,
            "logger": record.name,
            "request_id": current_request_id.get(),
            "message": record.getMessage(),
        }
        if record.exc_info:
            entry["traceback"] = self.formatException(record.exc_info)
        return json.dumps(entry)
