"""``kilonova check``: a rehearsal of the switch from Nova's scheduler and Placement."""

from argparse import Namespace

from ...bridge.check.finding import Finding
from ...runtime.check import check_deployment
from ...settings import Settings
from ..terminal import counted, say, show_json


async def check(arguments: Namespace, _defaults: Settings) -> int:
    findings, flavors_checked = await check_deployment(arguments.nova_conf)
    notes = [each for each in findings if each.is_note]
    obstacles = [each for each in findings if not each.is_note]
    if arguments.json:
        lists = {"unsupported": [*map(_entry, obstacles)], "notes": [*map(_entry, notes)]}
        show_json({"flavors_checked": flavors_checked, **lists})
    else:
        for each in (*notes, *obstacles):
            kind = f"{'note: ' if each.is_note else ''}{each.kind.replace('_', ' ')}"
            say(f"{kind} {each.name}: {each.where}", f"    {each.reason}")
        checked = f"the options and {counted(flavors_checked, 'flavor')}"
        verdict = (
            counted(len(obstacles), "obstacle") if obstacles else "nothing that kilonova lacks"
        )
        say(f"Checked {checked}, and found {verdict}.")
    return 1 if obstacles else 0


def _entry(finding: Finding) -> dict[str, str]:
    return {key: getattr(finding, key) for key in ("kind", "name", "where", "reason")}
