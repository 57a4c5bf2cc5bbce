"""The diagnostic commands, run in this process against a cloud that opens no port."""

import contextlib
import importlib
import json
from dataclasses import dataclass
from unittest import mock

from kilonova.cli.arguments import parser
from kilonova.cli.diagnostics_client import MICROVERSION, DiagnosticsClient
from kilonova.cli.remote import RemoteError

from tests.support.api import at


@dataclass
class InProcess:
    """A ``RemoteService`` that opens no port."""

    client: object
    url: str

    async def get(self, path, /, **parameters):
        return await self.request("GET", path, parameters=parameters)

    async def request(self, method, path, body=None, parameters=None):
        given = {name: value for name, value in (parameters or {}).items() if value is not None}
        reply = await self.client.request(
            method, self.url + path, json=body, params=given, headers=at(f"compute {MICROVERSION}")
        )
        if reply.is_error:
            raise RemoteError(reply.text, reply.status_code)
        return reply.json() if reply.content else None


def client_of(ask):
    return DiagnosticsClient(
        *(InProcess(ask.api.admin, url) for url in ("/compute/v2.1", "/kilonova/v1"))
    )


async def run(ask, *words):
    """Run a command. Return its exit code, and its output, which is parsed if it is JSON."""
    arguments, printed = parser().parse_args(list(map(str, words))), []
    module = importlib.import_module(f"kilonova.cli.commands.{words[0]}")
    with (
        mock.patch.object(
            module, "open_diagnostics", lambda name: contextlib.nullcontext(client_of(ask))
        ),
        mock.patch("kilonova.cli.terminal._write", printed.append),
    ):
        code = await getattr(module, words[0])(arguments, ask.cloud.settings)
    return code or 0, json.loads(printed[0]) if arguments.json else printed[0]


def servers(count, flavor="small", **more):
    return [{"flavor": flavor, "count": count, **more}]
