"""An HTTP client that leaves the cores to the servers. httpx costs more than kilonova's answer."""

import asyncio
import re
from collections.abc import Mapping
from urllib.parse import urlsplit

from .replies import WrongRun

LONGEST_SILENCE = 120
_LENGTH = re.compile(rb"\r\ncontent-length: *(\d+)")


class HttpConnection:
    """Sends one request at a time, and connects again whenever the server asks for that."""

    def __init__(self, url: str) -> None:
        self._url = urlsplit(url)
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None

    async def request(
        self, method: str, path: str, headers: Mapping[str, str], body: bytes
    ) -> tuple[int, bytes]:
        """Return the status and the body of the response."""
        url = self._url
        self._streams = self._streams or await asyncio.open_connection(url.hostname, url.port)
        reader, writer = self._streams
        fields = {"Host": url.netloc, "Content-Length": len(body), **headers}
        lines = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
        writer.write(f"{method} {url.path}{path} HTTP/1.1\r\n{lines}\r\n".encode() + body)
        try:
            async with asyncio.timeout(LONGEST_SILENCE):
                head = (await reader.readuntil(b"\r\n\r\n")).lower()
                length = _LENGTH.search(head)
                content = await reader.readexactly(int(length[1])) if length else b""
        except (TimeoutError, EOFError, ConnectionError) as error:
            raise WrongRun(f"{method} {path} got no answer: {error!r}") from None
        if b"\r\nconnection: close" in head:
            self.close()
        return int(head.split(b" ", 2)[1]), content

    def close(self) -> None:
        if self._streams:
            self._streams[1].close()
            self._streams = None
