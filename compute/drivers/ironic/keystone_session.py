"""A keystoneauth session that sends its requests with the driver's own HTTP client.

Keystone is then reached as ironic is: with the same TLS settings and timeout, and over the same
transport when the API is in this process.
"""

import asyncio
import io
from typing import Any

import httpx
import requests
from keystoneauth1.session import Session


def session_over(http: httpx.AsyncClient) -> Session:
    """Return a session for use in a thread. Call this on the event loop that ``http`` uses."""
    sender = requests.Session()
    for scheme in ("http://", "https://"):
        sender.mount(scheme, _HttpxAdapter(http))
    # A redirect is not followed, because the password would be sent wherever it led.
    return Session(session=sender, redirect=False, app_name="kilonova")


class _HttpxAdapter(requests.adapters.BaseAdapter):
    def __init__(self, http: httpx.AsyncClient) -> None:
        super().__init__()
        self._http = http
        self._loop = asyncio.get_running_loop()

    def send(self, request: Any, *args: Any, **options: Any) -> requests.Response:
        sending = self._http.request(
            request.method, request.url, headers=dict(request.headers), content=request.body
        )
        reply = asyncio.run_coroutine_threadsafe(sending, self._loop).result()
        response = requests.Response()
        response.request, response.url = request, request.url
        response.status_code, response.raw = reply.status_code, io.BytesIO(reply.content)
        response.headers.update(reply.headers)
        return response

    def close(self) -> None:
        """Do nothing, as the HTTP client is closed by its owner."""
