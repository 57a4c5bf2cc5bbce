"""A TCP relay in front of a test's own servers, which fails as a network does."""

import asyncio
import contextlib
from dataclasses import dataclass
from urllib.parse import urlsplit


@dataclass(eq=False)
class _Link:
    client: asyncio.StreamWriter
    server: asyncio.StreamWriter
    is_silent: bool = False

    def cut(self):
        self.client.transport.abort()
        self.server.transport.abort()


class Relay:
    """Leads each connection to the first of the URLs' servers that accepts it, as HAProxy would.

    ``url`` is the first URL, with the relay's port.
    """

    def __init__(self, *urls):
        self._urls = urls
        self._links = set()
        self._tasks = set()
        self._is_black_hole = False
        self.cut_when = None
        """Asked before each answer is passed on. Once it holds, that connection is cut instead."""

    async def __aenter__(self):
        self._listener = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        port = self._listener.sockets[0].getsockname()[1]
        self.url = self._urls[0].replace(f":{urlsplit(self._urls[0]).port}/", f":{port}/")
        return self

    async def __aexit__(self, *exception):
        self._listener.close()
        for link in self._links:
            link.cut()
        await asyncio.gather(*self._tasks)

    @contextlib.contextmanager
    def black_hole(self):
        """Drop everything. Only connections that are made afterwards ever carry data again."""
        self._is_black_hole = True
        for link in self._links:
            link.is_silent = True
        yield
        self._is_black_hole = False

    async def _serve(self, from_client, client):
        self._tasks.add(asyncio.current_task())
        for url in map(urlsplit, self._urls):
            with contextlib.suppress(OSError):
                from_server, server = await asyncio.open_connection(url.hostname, url.port)
                break
        else:
            client.close()
            return
        link = _Link(client, server, is_silent=self._is_black_hole)
        self._links.add(link)
        if not self._listener.is_serving():
            link.cut()
        await asyncio.gather(
            self._pump(link, from_client, server), self._pump(link, from_server, client)
        )

    async def _pump(self, link, source, sink):
        with contextlib.suppress(OSError):
            while data := await source.read(65536):
                if sink is link.client and self.cut_when and await self.cut_when():
                    self.cut_when = None
                    link.cut()
                    return
                if not link.is_silent:
                    sink.write(data)
                    await sink.drain()
        if not link.is_silent:
            link.client.close()
            link.server.close()
