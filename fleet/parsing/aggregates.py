"""Aggregates and zones, whose members may be named on the aggregate or on the host."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from types import MappingProxyType

from ...text import quoted
from ..model import FleetAggregate
from .naming import NameRegistry
from .resources import read_metadata
from .value import Value, guess, normal_key

MAX_MEMBERSHIPS = 5_000_000
ZONE = "availability_zone"

_KEYS = ("name", "metadata", "hosts", "uuid")


@dataclass(slots=True)
class _AggregateDraft:
    uuid: str
    name: str
    metadata: dict[str, str]
    hosts: dict[str, Value] = field(default_factory=dict)  # each with the node that put it here


class AggregateReader:
    """Reads the file's aggregates, takes in hosts as they are read, and then checks the whole."""

    def __init__(self, node: Value | None) -> None:
        self._registry = NameRegistry("aggregate")
        self._drafts: dict[str, _AggregateDraft] = {}
        self._zones: dict[str, _AggregateDraft] = {}
        self._zone_of: dict[str, str] = {}
        self._of_host: dict[str, list[str]] = {}
        self._memberships = 0
        for entry in node.items() if node else ():
            self._read(entry)
        self._declared = set(self._drafts)

    def join(self, hosts: list[str], fields: Mapping[str, Value]) -> frozenset[str]:
        """Put an entry's hosts in its aggregates and zone. Return the UUIDs that it gives."""
        uuids = set()
        for node in fields["aggregates"].names() if "aggregates" in fields else ():
            if node.text() in self._declared:
                for host in hosts:
                    self._add(self._drafts[node.text()], host, node)
            else:
                uuids.add(self._uuid(node))
        if "zone" in fields:
            node = fields["zone"]
            zone = _zone_name(node)
            for host in hosts:
                if self._zone_of.get(host) != zone:
                    self._add(self._zones.get(zone) or self._make_zone(zone, node), host, node)
        return frozenset(uuids)

    def uuids(self, fields: Mapping[str, Value]) -> frozenset[str]:
        """Read the UUIDs of the aggregates of a provider that is not a host."""
        return frozenset(
            map(self._uuid, fields["aggregates"].names() if "aggregates" in fields else ())
        )

    def of(self, host: str) -> Collection[str]:
        """Return the UUIDs of the aggregates that a host is in."""
        return self._of_host.get(host, ())

    def finish(self, hosts: Collection[str]) -> tuple[FleetAggregate, ...]:
        """Return the aggregates, after checking that each member is among ``hosts``."""
        for draft in self._drafts.values():
            for host, node in draft.hosts.items():
                if host not in hosts:
                    node.fail(f"{quoted(host)} is not among the file's hosts.{guess(host, hosts)}")
        return tuple(
            FleetAggregate(d.uuid, d.name, MappingProxyType(d.metadata), tuple(d.hosts))
            for d in self._drafts.values()
        )

    def _uuid(self, node: Value) -> str:
        if (name := node.text()) in self._declared:
            return self._drafts[name].uuid
        if not re.fullmatch(r"[0-9a-fA-F-]{32,36}", name):
            hint = guess(name, self._declared)
            node.fail(f"{quoted(name)} is not among the file's aggregates, nor a UUID.{hint}")
        return node.uuid()

    def _read(self, entry: Value) -> None:
        fields = entry.fields(_KEYS, "aggregate")
        if "name" not in fields:
            entry.fail("an aggregate needs a name.")
        metadata = read_metadata(fields.get("metadata"))
        for key in [key for key in metadata if normal_key(key) == ZONE]:
            node, zone = fields["metadata"].members()[key], metadata.pop(key)
            if key != ZONE and ZONE in metadata:
                node.fail("this key is given twice.")
            if zone and not node.is_null:
                metadata[ZONE] = _zone_name(node)
        draft = self._make(fields["name"].text(), metadata, fields.get("uuid"), entry)
        for node in fields["hosts"].names() if "hosts" in fields else ():
            self._add(draft, node.text(), node)

    def _make_zone(self, zone: str, node: Value) -> _AggregateDraft:
        if zone in self._drafts:
            node.fail(f"the aggregate {quoted(zone)} has this zone's name, but not its {ZONE}.")
        return self._make(zone, {ZONE: zone}, None, node)

    def _make(
        self, name: str, metadata: dict[str, str], uuid: Value | None, entry: Value
    ) -> _AggregateDraft:
        self._registry.take_name(name, entry)
        draft = _AggregateDraft(self._registry.take_uuid(name, uuid, entry), name, metadata)
        self._drafts[name] = draft
        if ZONE in metadata:
            self._zones.setdefault(metadata[ZONE], draft)
        return draft

    def _add(self, draft: _AggregateDraft, host: str, node: Value) -> None:
        self._memberships += 1
        if self._memberships > MAX_MEMBERSHIPS:
            node.fail(f"the fleet passes the limit of {MAX_MEMBERSHIPS:,} members of aggregates.")
        zone = draft.metadata.get(ZONE)
        if zone and (other := self._zone_of.setdefault(host, zone)) != zone:
            node.fail(f"{quoted(host)} would be in two zones, {quoted(other)} and {quoted(zone)}.")
        draft.hosts.setdefault(host, node)
        self._of_host.setdefault(host, []).append(draft.uuid)


def _zone_name(node: Value) -> str:
    zone = node.text()
    if ":" in zone:
        node.fail("a zone's name cannot hold a colon, which in a request means ZONE:HOST.")
    return zone
