"""Ask a scheduler where a server would go, with kilonova's async client.

python examples/async_client.py rabbit://USER:PASSWORD@HOST:5672/
"""

import argparse
import asyncio
import sys
import uuid

from kilonova.objects import Flavor, RequestSpec
from kilonova.objects.errors import KilonovaError
from kilonova.rpc import RPC_FAILURES, Context, SchedulerAPI, open_transport
from kilonova.settings import Settings


async def main(transport_url: str) -> None:
    spec = RequestSpec.for_build(
        instance_uuid=str(uuid.uuid4()),
        flavor=Flavor(name="small", vcpus=1, memory_mb=2048, root_gb=20),
        project_id="demo",
        user_id="demo",
    )
    settings = Settings.model_validate({"default": {"transport_url": transport_url}})
    async with open_transport(settings) as transport:
        scheduler = SchedulerAPI(transport, settings)
        # With instance_uuids=[spec.instance_uuid], the scheduler would also claim the host.
        [selections] = await scheduler.select_destinations(Context(), spec, instance_uuids=None)
    chosen, *alternates = (selection.service_host for selection in selections)
    print(f"selected {chosen}; alternates: {', '.join(alternates) or 'none'}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("transport_url")
    try:
        asyncio.run(main(parser.parse_args().transport_url))
    except (KilonovaError, ValueError, *RPC_FAILURES) as error:
        sys.exit(str(error))
