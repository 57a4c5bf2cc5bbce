"""The generated parts of docs/reference/rpc.md. Run this module to rewrite them."""

import re
from pathlib import Path

from kilonova.rpc import SchedulerAPI, client, server
from kilonova.rpc.compute import ComputeAPI
from kilonova.rpc.conductor import ConductorAPI
from kilonova.rpc.transport import memory
from kilonova.rpc.transport.rabbit import frame_path
from kilonova.rpc.wire import envelope

PAGE = Path(__file__).parents[3] / "docs/reference/rpc.md"


def table(*rows):
    lines = ["| " + " | ".join(row) + " |" for row in rows]
    return "\n".join([lines[0], "|---" * len(rows[0]) + "|", *lines[1:]])


def versions():
    parts = []
    for api in (SchedulerAPI, ConductorAPI, ComputeAPI):
        parts += [f"### Topic `{api.TOPIC}`", table(("Version", "Adds"), *api.VERSIONS.items())]
        if api is SchedulerAPI:
            caps = {}
            for release, cap in api.ALIASES.items():
                caps.setdefault(cap, []).append(release)
            rows = [(cap, ", ".join(releases)) for cap, releases in caps.items()]
            parts.append(table(("Cap", "Release names that mean it"), *rows))
    return "\n\n".join(parts)


def limits():
    refused, undeliverable = "`InvalidRequest`", "`MessageDeliveryFailure`"
    return table(
        ("Limit", "Value", "Past it"),
        ("Message size, uncompressed", f"{envelope.MAX_MESSAGE_BYTES:,} bytes", refused),
        ("Nesting of JSON", f"{envelope.MAX_DEPTH} levels", refused),
        ("A cast's wait for its queue to exist", f"{client.CAST_TIMEOUT:g} s", undeliverable),
        ("A reply's wait for the broker or its queue", f"{server.REPLY_TIMEOUT:g} s", "A log line"),
        ("The same, at shutdown", f"{server.LAST_REPLIES_TIMEOUT:g} s", "The reply is dropped"),
        (
            "Data that the broker has not read, on the `frames` path",
            f"{frame_path.MAX_UNSENT_BYTES:,} bytes",
            undeliverable,
        ),
        ("Messages in an in-process queue", f"{memory.MAX_BACKLOG:,}", undeliverable),
    )


def regenerated(page):
    for part in (versions, limits):
        start, end = f"<!-- {part.__name__} -->", f"<!-- /{part.__name__} -->"
        before, after = re.split(f"{start}.*{end}", page, flags=re.DOTALL)
        page = f"{before}{start}\n\n{part()}\n\n{end}{after}"
    return page


def test_the_tables_in_the_docs_are_current():
    page = PAGE.read_text("utf-8")
    assert page == regenerated(page), "Run: python -m tests.unit.rpc.test_docs"


if __name__ == "__main__":
    PAGE.write_text(regenerated(PAGE.read_text("utf-8")), "utf-8")
