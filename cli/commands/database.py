"""``kilonova db``: create or migrate the schema, and purge old history."""

import json
from argparse import Namespace

from ...settings import Settings
from ...store import open_store
from ...store.purge import Purge

_PURGED = ("servers", "actions", "migrations", "decision_pages", "shadow_calls")


async def sync(arguments: Namespace, settings: Settings) -> None:
    async with open_store(settings, migrate=True, keep_trying=False) as store:
        print(f"The schema of {store.database.address.shown} is up to date.")


async def purge(arguments: Namespace, settings: Settings) -> None:
    async with open_store(settings, keep_trying=False) as store:
        done = Purge(store, arguments.before)
        await done.run()
    counts = {table: done.deleted[table] for table in _PURGED}
    if arguments.json:
        print(json.dumps({"purged": counts, "kept_servers": done.kept_servers}, indent=2))
        return
    listed = (f"{table.replace('_', ' ')}: {count:,}" for table, count in counts.items())
    print(f"Purged {', '.join(listed)}.")
    if done.kept_servers:
        print(f"Deleted servers kept until their hosts are up or removed: {done.kept_servers:,}.")
