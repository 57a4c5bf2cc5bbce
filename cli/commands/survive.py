"""``kilonova survive``: check that the loss of any one host, aggregate or zone strands nothing."""

from argparse import Namespace
from collections import Counter, defaultdict
from collections.abc import Iterator

from ...objects.messages.plans import Loss, Survival
from ...settings import Settings
from ..diagnostics_client import open_diagnostics
from ..plan_lines import name_of
from ..terminal import counted, say, show_json, table

_MAX_LOSSES_LISTED = _MAX_NAMES_LISTED = 10


async def survive(arguments: Namespace, settings: Settings) -> int:
    async with open_diagnostics(arguments.os_cloud) as cloud:
        answer = await cloud.ask(Survival, "/survival", of=arguments.loss_of, match=arguments.match)
    if arguments.json:
        show_json(answer)
    else:
        say(*_lines(answer))
    return int(not answer.survives)


def _lines(answer: Survival) -> Iterator[str]:
    fatal = Counter(loss.kind for loss in answer.losses)
    if answer.survives:
        yield "Every server could be evacuated, after any one of these losses."
    else:
        yield "Some losses would strand servers."
    rows = [(kind, count, fatal[kind]) for kind, count in answer.checked.items()]
    yield from ("", *table(("Loss of one", ">Tried", ">Would strand servers"), rows))
    for kind in answer.checked:
        losses = [loss for loss in answer.losses if loss.kind == kind]
        for loss in losses[:_MAX_LOSSES_LISTED]:
            yield from _loss(loss)
        if unlisted := losses[_MAX_LOSSES_LISTED:]:
            yield from ("", f"--json lists {counted(len(unlisted), f'more {kind}')}.")


def _loss(loss: Loss) -> Iterator[str]:
    share = f"{loss.stranded_count:,} of its {counted(loss.servers, 'server')}"
    yield from ("", f"Losing the {loss.kind} {loss.name} would strand {share}:")
    by_code = defaultdict(list)
    for each in loss.stranded:
        by_code[each.code].append(name_of(each.server))
    for code, names in by_code.items():
        listed, more = names[:_MAX_NAMES_LISTED], len(names) - _MAX_NAMES_LISTED
        yield f"  {code}: {', '.join(listed)}{f' and {more:,} more' * (more > 0)}"
