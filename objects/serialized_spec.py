"""A RequestSpec that is edited in its serialised form, as the conductor does for each operation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import orjson

from .base import DATA, NovaObject, Primitive
from .constraints import Destination
from .primitives import fields_of, with_fields
from .request_spec import RequestSpec
from .spec_view import SpecView, read_spec


@dataclass(frozen=True, slots=True)
class SerializedSpec:
    """A RequestSpec, kept as the primitive that is stored and sent. Each edit returns a copy.

    Loading a whole RequestSpec and serialising it again is slow, so an edit serialises only the
    fields that it changes.
    """

    primitive: Primitive

    @classmethod
    def of(cls, spec: RequestSpec) -> "SerializedSpec":
        return cls(spec.obj_to_primitive())

    @classmethod
    def from_json(cls, text: str) -> "SerializedSpec":
        return cls(orjson.loads(text))

    def to_json(self) -> str:
        return orjson.dumps(self.primitive).decode()

    def view(self) -> SpecView:
        """Check the spec, and return what scheduling reads of it."""
        return read_spec(self.primitive)

    @property
    def extra_specs(self) -> Mapping[str, str]:
        """The flavor's extra specs."""
        extra_specs: Mapping[str, str] = fields_of(self._field("flavor")).get("extra_specs", {})
        return extra_specs

    def replace(self, **fields: object) -> "SerializedSpec":
        """Return a copy with some fields replaced. A value may be an object or its primitive."""
        data = self.primitive[DATA].copy()
        for name, value in fields.items():
            if name not in RequestSpec.fields:
                raise TypeError(f"RequestSpec has no field {name}")
            data[name] = value.obj_to_primitive() if isinstance(value, NovaObject) else value
        return SerializedSpec(self.primitive | {DATA: data})

    def with_flavor(self, flavor: str) -> "SerializedSpec":
        """Return a copy with another flavor, which is given as stored JSON."""
        return self.replace(flavor=orjson.loads(flavor))

    def with_extra_specs(self, extra_specs: Mapping[str, str]) -> "SerializedSpec":
        """Return a copy whose flavor has exactly these extra specs."""
        flavor = with_fields(fields_of(self.primitive)["flavor"], extra_specs=dict(extra_specs))
        return self.replace(flavor=flavor)

    def with_required_aggregates(self, aggregates: Sequence[str]) -> "SerializedSpec":
        """Return a copy whose Destination has these ``aggregates``, and keeps its other fields."""
        destination = self._field("requested_destination") or Destination().obj_to_primitive()
        return self.replace(
            requested_destination=with_fields(destination, aggregates=list(aggregates))
        )

    def without_group_hosts(self) -> "SerializedSpec":
        """Return a copy whose server group, if it has one, lists no hosts."""
        group = self._field("instance_group")
        return self.replace(instance_group=group and with_fields(group, hosts=[]))

    def _field(self, name: str) -> Primitive | None:
        return fields_of(self.primitive).get(name)
