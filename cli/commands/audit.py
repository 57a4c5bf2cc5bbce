"""``kilonova audit``: check the stored records against each other."""

import json
from argparse import Namespace
from dataclasses import asdict

from ...settings import Settings
from ...store import open_store
from ...store.audit.checks import audit as find_faults
from ...text import printable


async def audit(arguments: Namespace, settings: Settings) -> int:
    async with open_store(settings, keep_trying=False) as store:
        faults = await find_faults(store)
    if arguments.json:
        print(json.dumps({"faults": [asdict(fault) for fault in faults]}, indent=2))
    else:
        for fault in faults:
            print(printable(f"{fault.check:<9}  {fault.uuid}  {fault.message}"))
        print(f"Faults found: {len(faults)}." if faults else "The books are in order.")
    return 1 if faults else 0
