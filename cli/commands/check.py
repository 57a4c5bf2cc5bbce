"""``kilonova check``: what a Nova deployment uses that kilonova does not support."""

from argparse import Namespace

from ...runtime.check import check_deployment
from ...settings import Settings
from ..terminal import counted, say, show_json


async def check(arguments: Namespace, _defaults: Settings) -> int:
    findings, flavors_checked = await check_deployment(arguments.nova_conf)
    if arguments.json:
        show_json({"flavors_checked": flavors_checked, "unsupported": findings})
    else:
        for each in findings:
            say(f"{each.kind.replace('_', ' ')} {each.name}: {each.where}", f"    {each.reason}")
        checked = f"the options and {counted(flavors_checked, 'flavor')}"
        verdict = counted(len(findings), "obstacle") if findings else "nothing that kilonova lacks"
        say(f"Checked {checked}, and found {verdict}.")
    return 1 if findings else 0
