"""The reply to ``select_destinations``: building it, and keeping it within one message."""

import orjson

from ..objects import legacy, selection_primitive
from ..objects.errors import InvalidRequest, Unavailable
from ..objects.primitives import Json, fields_of
from ..objects.spec_view import numa_limits_primitive
from ..providers.index.index import Index
from ..providers.request.model import Candidate
from ..rpc.wire.envelope import MAX_MESSAGE_BYTES, encode
from ..settings import Settings
from ..store.allocations.claims import Choices
from .request.numa import fits_cells
from .request.select_request import SelectRequest

# The other 5% is for the envelope, and for names that change between the claim and the reply.
MAX_BYTES = MAX_MESSAGE_BYTES * 95 // 100
# This many Selections always fit, given the limits on a request's groups and names.
_ALWAYS_FIT = 32
# Releases that send an older RequestSpec know only Selection 1.0. Given 1.1, they would ask their
# conductor to backport each one.
_FIRST_SPEC_WITH_ZONES = (1, 13)


class ReplyBuilder:
    """Turns a request's choices into Selections, or into the dicts that older callers expect."""

    def __init__(self, index: Index, request: SelectRequest, settings: Settings) -> None:
        self._index = index
        self._default_zone = settings.default.default_availability_zone
        # nova-compute applies the ratios only if it is sent them. Send them if we applied them too.
        self._was_fitted = fits_cells(request.query, settings)
        self._networks = request.spec.numa.networks if request.spec.numa else None
        self._limits = request.spec.limits if request.query.ceilings else None
        self._version = "1.1" if request.spec.version >= _FIRST_SPEC_WITH_ZONES else "1.0"

    def selections(self, choices: Choices) -> list[list[Json]]:
        """Return each instance's Selection, then its alternates that still exist."""
        # The instances of one request share their alternates, so each is written once.
        distinct = {id(alternate): alternate for each in choices for alternate in each[1:]}
        exists = self._index.host_of
        written = {key: self.selection(c) for key, c in distinct.items() if exists(c.root_uuid)}
        return [
            [self.selection(pick), *[written[id(s)] for s in alternates if id(s) in written]]
            for pick, *alternates in choices
        ]

    def dicts(self, choices: Choices) -> list[Json]:
        """Return each instance's host as a legacy destination dict."""
        picks = (fields_of(self.selection(each[0])) for each in choices)
        return [
            legacy.destination_dict(
                pick["service_host"],
                pick["nodename"],
                self._limits,
                self._numa_limits(pick["compute_node_uuid"]),
            )
            for pick in picks
        ]

    def selection(self, candidate: Candidate) -> Json:
        """Return a candidate as the primitive of a Selection."""
        index = self._index
        if (host := index.host_of(candidate.root_uuid)) is None:
            raise Unavailable(f"The chosen node {candidate.root_uuid} has just changed.")
        allocations = {uuid: {"resources": held} for uuid, held in candidate.allocations.items()}
        request = {"allocations": allocations, "mappings": candidate.mappings}
        return selection_primitive(
            compute_node_uuid=candidate.root_uuid,
            service_host=host.name,
            nodename=index.forest.providers[candidate.root_uuid].name,
            cell_uuid=host.cell_uuid,
            availability_zone=index.zone_of(host.aggregates) or self._default_zone,
            allocation_request=orjson.dumps(request).decode(),
            limits=self._limits,
            numa_limits=self._numa_limits(candidate.root_uuid),
            version=self._version,
        )

    def _numa_limits(self, node_uuid: str) -> Json | None:
        if not (self._was_fitted and (topology := self._index.numa.topologies.get(node_uuid))):
            return None
        return numa_limits_primitive(topology.cpu_ratio, topology.ram_ratio, self._networks)


def fit_in_message(
    choices: Choices, request: SelectRequest, index: Index, settings: Settings
) -> Choices:
    """Return the choices, with only as many alternates for each as fit in one message."""
    if request.count * (1 + request.alternates) <= _ALWAYS_FIT:
        return choices
    replies = ReplyBuilder(index, request, settings)
    size = 0
    for rank in range(max(map(len, choices))):
        ranked = [each[rank] for each in choices if len(each) > rank]
        distinct = {id(candidate): candidate for candidate in ranked}  # alternates are shared
        sizes = {key: len(encode({"": [replies.selection(c)]})) for key, c in distinct.items()}
        size += sum(sizes[id(candidate)] for candidate in ranked)
        if size > MAX_BYTES and rank:
            return [each[:rank] for each in choices]
        if size > MAX_BYTES:
            raise InvalidRequest(
                f"The answer for {request.count:,} instances would not fit in a message of "
                f"{MAX_MESSAGE_BYTES:,} bytes, so none was placed. Ask for fewer at a time."
            )
    return choices
