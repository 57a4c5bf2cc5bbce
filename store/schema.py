"""The tables. A record's fields have the names of its table's columns."""

import enum
import functools
from collections.abc import Mapping
from typing import Any

import orjson
import pydantic
import sqlalchemy as sa
from sqlalchemy.dialects import mysql

from ..objects.server import Status
from ..providers.host import Hypervisor
from ..providers.inventory import Inventory, Resources
from ..providers.names import MAX_NAME_LENGTH
from ..providers.request import Candidate
from .records import Failure, Step

UUID = sa.String(36)
NAME = sa.String(MAX_NAME_LENGTH)
TEXT = sa.Text().with_variant(mysql.LONGTEXT(), "mysql")


class Document(sa.TypeDecorator[Any]):
    """An immutable value, stored as JSON text and read back as its own type."""

    impl = TEXT
    cache_ok = True

    def __init__(self, shape: Any, common: bool = False) -> None:
        super().__init__()
        self.shape, self.common = shape, common

    @functools.cached_property
    def _parse(self) -> Any:
        parse = pydantic.TypeAdapter(self.shape).validate_json
        # Thousands of hosts have the same inventory and traits, and can share one object.
        return functools.lru_cache(maxsize=1024)(parse) if self.common else parse

    def process_bind_param(self, value: Any, dialect: sa.Dialect) -> str | None:
        return None if value is None else to_json(value)

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> Any:
        return None if value is None else self._parse(value)


def to_json(value: object) -> str:
    return orjson.dumps(value, default=_plain).decode()


def _plain(value: Any) -> object:
    return dict(value) if isinstance(value, Mapping) else sorted(value)


def _word(words: type[enum.StrEnum]) -> sa.Enum:
    """A plain string column, so that a later release can add words without a migration."""
    return sa.Enum(words, native_enum=False, length=32, values_callable=lambda e: list(map(str, e)))


def _column(name: str, kind: Any, *, nullable: bool = False, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=nullable, **options)


metadata = sa.MetaData()

revision = sa.Table(
    "revision",
    metadata,
    _column("id", sa.Integer, primary_key=True, autoincrement=False),
    _column("value", sa.BigInteger),
)
feed = sa.Table(
    "feed",
    metadata,
    _column("revision", sa.BigInteger, primary_key=True, autoincrement=False),
    _column("entry", TEXT),
)

hosts = sa.Table(
    "hosts",
    metadata,
    _column("uuid", UUID, primary_key=True),
    _column("name", NAME, unique=True, index=True),
    _column("cell_uuid", UUID),
    _column("disabled", sa.Boolean),
    _column("disabled_reason", TEXT, nullable=True),
    _column("forced_down", sa.Boolean),
    _column("aggregates", Document(frozenset[str], common=True)),
    _column("hypervisor", Document(Hypervisor, common=True)),
)
agents = sa.Table(
    "agents",
    metadata,
    _column("host_uuid", UUID, primary_key=True),
    _column("uuid", UUID, nullable=True, unique=True, index=True),
    _column("simulation", Document(dict[str, Any], common=True), nullable=True),
)
aggregates = sa.Table(
    "aggregates",
    metadata,
    _column("uuid", UUID, primary_key=True),
    _column("name", NAME, unique=True, index=True),
    _column("metadata", Document(dict[str, str])),
)
heartbeats = sa.Table(
    "heartbeats",
    metadata,
    _column("host_uuid", UUID, primary_key=True),
    _column("seen_at", sa.Double),
    _column("heard_at", sa.Double, nullable=True),
)
listening = sa.Table(
    "listening",
    metadata,
    _column("id", sa.Integer, primary_key=True, autoincrement=False),
    _column("seconds", sa.Double),
    _column("advanced_at", sa.Double),
)

providers = sa.Table(
    "providers",
    metadata,
    _column("uuid", UUID, primary_key=True),
    _column("name", NAME, unique=True, index=True),
    _column("root_uuid", UUID, index=True),
    _column("parent_uuid", UUID, nullable=True),
    _column("host_uuid", UUID, nullable=True, index=True),
    _column("generation", sa.BigInteger),
    _column("inventories", Document(dict[str, Inventory], common=True)),
    _column("traits", Document(frozenset[str], common=True)),
    _column("aggregates", Document(frozenset[str], common=True)),
)
usages = sa.Table(
    "usages",
    metadata,
    _column("provider_uuid", UUID, primary_key=True),
    _column("used", Document(Resources)),
    _column("consumers", sa.Integer),
    _column("generation", sa.BigInteger),
)
consumers = sa.Table(
    "consumers",
    metadata,
    _column("uuid", UUID, primary_key=True),
    _column("project_id", NAME),
    _column("user_id", NAME),
    _column("group_uuid", UUID, nullable=True, index=True),
    _column("generation", sa.BigInteger),
    _column("claim_key", NAME, nullable=True),
    _column("choices", Document(tuple[Candidate, ...])),
)
allocations = sa.Table(
    "allocations",
    metadata,
    _column("consumer_uuid", UUID, primary_key=True),
    _column("provider_uuid", UUID, primary_key=True, index=True),
    _column("resource_class", NAME, primary_key=True),
    _column("amount", sa.Integer),
)

servers = sa.Table(
    "servers",
    metadata,
    _column("uuid", UUID, primary_key=True),
    _column("name", NAME),
    _column("project_id", NAME),
    _column("user_id", NAME),
    _column("status", _word(Status)),
    _column("request_spec", TEXT),
    _column("created_at", sa.Double),
    _column("updated_at", sa.Double),
    _column("host_uuid", UUID, nullable=True, index=True),
    _column("node_uuid", UUID, nullable=True),
    _column("fault", TEXT, nullable=True),
)
operations = sa.Table(
    "operations",
    metadata,
    _column("server_uuid", UUID, primary_key=True),
    _column("uuid", UUID, index=True),
    _column("step", _word(Step)),
    _column("epoch", sa.Integer),
    _column("step_epoch", sa.Integer),
    _column("lease_until", sa.Double),
    _column("deadline", sa.Double),
    _column("forced_hosts", Document(tuple[str, ...])),
    _column("alternates", Document(tuple[Candidate, ...])),
    _column("failures", Document(tuple[Failure, ...])),
)
