"""The check that a server can take a new image on the claim that it already holds."""

from ...objects import SerializedSpec
from ...objects.errors import InvalidRequest
from ...objects.spec_view import SpecView
from ...providers.numa.flavors import layout_of
from ...providers.request.from_spec import resource_request
from ...store.engine.unit_of_work import UnitOfWork
from ...store.records import Server


def check_fits_claim(unit: UnitOfWork, server: Server, new_spec: SerializedSpec) -> None:
    """Raise if the new image needs other resources, another NUMA layout or a missing trait."""
    old, new = SerializedSpec.from_json(server.request_spec).view(), new_spec.view()
    cannot = f"Cannot rebuild the server {server.uuid} with that image"
    same_amounts = resource_request(old).totals() == resource_request(new).totals()
    if not same_amounts or layout_of(old.flavor, old.image) != layout_of(new.flavor, new.image):
        raise InvalidRequest(f"{cannot}: it asks for another NUMA layout, or other resources.")
    consumer = unit.consumers.get(server.uuid)
    providers = map(
        unit.providers.get, [server.node_uuid, *(consumer.allocations if consumer else ())]
    )
    traits = {trait for provider in providers if provider for trait in provider.traits}
    for any_of in _required_traits(new) - _required_traits(old):
        if traits.isdisjoint(any_of):
            raise InvalidRequest(f"{cannot}: its host lacks {' or '.join(sorted(any_of))}.")


def _required_traits(spec: SpecView) -> set[frozenset[str]]:
    request = resource_request(spec)
    constraints = (request.root_traits, *(group.traits for group in request.groups))
    return {frozenset(any_of) for each in constraints for any_of in each.required}
