"""``kilonova explain``: show where a server would go or went, or why nowhere."""

import shlex
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from urllib.parse import quote

from ...objects.errors import InvalidRequest
from ...objects.messages.diagnostics import Decision, Explanation, Funnel, Verdict, Winner
from ...settings import Settings
from ..diagnostics_client import open_diagnostics
from ..terminal import counted, say, show_json, table

_OF_A_REQUEST = ("flavor", "image", "zone", "group", "network", "count", "host", "project")
_MAX_HOSTS_LISTED = 10


async def explain(arguments: Namespace, settings: Settings) -> None:
    asked = {name: v for name in _OF_A_REQUEST if (v := getattr(arguments, name)) is not None}
    if arguments.server is not None and asked:
        raise InvalidRequest(f"--{min(asked)} goes with --flavor, not with a past decision.")
    answer: Decision | Explanation
    async with open_diagnostics(arguments.os_cloud) as cloud:
        if arguments.server is None:
            answer = await cloud.ask(Explanation, "/explain", **asked)
        else:
            answer = await cloud.ask(Decision, f"/explain/{quote(arguments.server, safe='')}")
    if arguments.json:
        show_json(answer)
    elif isinstance(answer, Decision):
        say(*_decision(answer, arguments.server), *_lines(answer.explanation, "was placed"))
    else:
        say(*_lines(answer, "would go"), *_advice(answer, arguments))


def _advice(answer: Explanation, arguments: Namespace) -> Iterator[str]:
    if not (advice := answer.make_room):
        return
    words = ["kilonova", "rebalance", "--make-room", arguments.flavor, "--count", str(advice.slots)]
    for name in ("image", "zone", "project", "os_cloud"):
        if value := getattr(arguments, name):
            words += [f"--{name.replace('_', '-')}", value]
    yield from ("", f"{counted(advice.moves, 'move')} would make room. To see the plan:")
    yield f"  {shlex.join(words)}"


def _decision(decision: Decision, asked: str) -> Iterator[str]:
    when = datetime.fromtimestamp(decision.at, UTC).strftime("%Y-%m-%d %H:%M:%S UTC")
    yield f"Decided at {when} by the scheduler on {decision.scheduler} ({decision.request_id})."
    if len(decision.servers) > 1:
        for server, host in zip(decision.servers, decision.explanation.hosts, strict=False):
            if asked == server.name or asked.lower() == server.uuid:
                yield f"{asked} was given {host}."


def _lines(answer: Explanation, went: str) -> Iterator[str]:
    request = f"{answer.count:,} x {answer.flavor or 'an unnamed flavor'}"
    if answer.winner:
        shares = Counter(answer.hosts).most_common()
        listed = [host if n == 1 else f"{host} ({n})" for host, n in shares[:_MAX_HOSTS_LISTED]]
        more = f" and {counted(len(shares) - len(listed), 'other host')}"
        yield f"{request} {went} on {', '.join(listed)}{more * (len(shares) > len(listed))}."
    elif answer.funnel.left or not answer.remedies:
        yield f"No valid host for {request}. {answer.refusal}"
        if answer.room_for:
            yield f"After the {answer.room_for:,} that fit are placed:"
    elif answer.room_for:
        yield f"No valid host for {request}: only {answer.room_for:,} would fit. After those:"
    else:
        yield f"No valid host for {request}."
    yield ""
    yield from _funnel(answer.funnel)
    if answer.winner:
        yield from _winner(answer.winner, is_first=answer.count > 1)
    is_partial = answer.room_for and not answer.winner
    after = f", after the other {answer.room_for:,} are placed" if is_partial else ""
    if answer.remedies:
        yield from ("", f"The smallest change that would fit{after}:")
    for remedy in answer.remedies:
        others = ", ..." if remedy.hosts > len(remedy.examples) else ""
        yield f"  {remedy.text} ({', '.join(remedy.examples)}{others})"
    for verdict in answer.verdicts:
        yield from _verdict(verdict, after)


def _funnel(funnel: Funnel) -> list[str]:
    left = funnel.hosts
    rows: list[tuple[object, ...]] = [("", left, "", "the whole fleet")]
    for step in funnel.steps:
        left -= step.removed
        rows.append((step.removed, left, step.code, step.text))
    return table((">Removed", ">Left", "Code", "Reason"), rows)


def _winner(winner: Winner, is_first: bool) -> Iterator[str]:
    rows = [
        (s.weigher, f"{s.figure:,.10g}", s.scaled, f"{s.multiplier:g}", s.points)
        for s in winner.scores
    ]
    name = _name(winner.host, winner.node)
    yield from ("", f"{name} scores {winner.score:.3f}{' for the first' * is_first}:")
    yield from table(("Weigher", ">Figure", ">Scaled", ">Multiplier", ">Points"), rows, indent=2)


def _verdict(verdict: Verdict, when: str) -> Iterator[str]:
    name = _name(verdict.host, verdict.node)
    yield ""
    if verdict.misses:
        yield f"{name} fails {counted(len(verdict.misses), 'rule')}{when}:"
        yield from (f"  {miss.code}: {miss.text}" for miss in verdict.misses)
    else:
        yield f"{name} passes every rule, and scores {verdict.score:.3f}{when}."


def _name(host: str, node: str) -> str:
    return host if host == node else f"{host} (node {node})"
