"""The handler for ``/reshaper``, which changes inventories and allocations in one write."""

from fastapi import Response

from ...store.placement.allocations import Allocate, InventoryUpdate
from . import allocations, inventories
from .call import Call
from .routes import Routes
from .schemas import GENERATION, UUID_KEY, Field, ObjectSchema, by_uuid, keyed
from .versions import Since

route = Routes(Since.RESHAPER)

RESHAPE = ObjectSchema(
    Field("inventories", keyed(UUID_KEY, inventories.ALL)),
    Field("allocations", keyed(UUID_KEY, allocations.ONE_OF_MANY, min_keys=0)),
)


@route("POST /reshaper", body=RESHAPE, status=204)
async def reshape(call: Call) -> Response:
    body = await call.body(RESHAPE)
    updates = {
        uuid: InventoryUpdate(
            record[GENERATION.name], inventories.inventories_of(call, uuid, record["inventories"])
        )
        for uuid, record in by_uuid(body["inventories"].items()).items()
    }
    classes = (name for update in updates.values() for name in update.inventories)
    await inventories.check_classes(call, classes, "Unable to reshape")
    consumers = await allocations.consumer_allocations_of(call, body["allocations"])
    await call.store.write(Allocate(consumers, updates))
    return call.empty_response()
