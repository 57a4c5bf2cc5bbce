"""``kilonova db sync``: create or migrate the schema."""

from argparse import Namespace

from ...settings import Settings
from ...store import open_store


async def sync(arguments: Namespace, settings: Settings) -> None:
    async with open_store(settings, migrate=True, keep_trying=False) as store:
        print(f"The schema of {store.database.address.shown} is up to date.")
