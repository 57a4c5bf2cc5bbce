"""The types of the store's columns, and the JSON in which documents are stored."""

import enum
import functools
from collections.abc import Mapping
from typing import Any

import orjson
import pydantic
import sqlalchemy as sa
from sqlalchemy.dialects import mysql

from ..providers.names import MAX_NAME_LENGTH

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
    """Return a value as the JSON text that a ``Document`` column stores."""
    return orjson.dumps(value, default=_plain).decode()


def _plain(value: Any) -> object:
    return dict(value) if isinstance(value, Mapping) else sorted(value)


def word(words: type[enum.StrEnum]) -> sa.Enum:
    """Return the type of an enum's column: a string, so that new members need no migration."""
    return sa.Enum(words, native_enum=False, length=32, values_callable=lambda e: list(map(str, e)))


def column(name: str, kind: Any, *, nullable: bool = False, **options: Any) -> sa.Column[Any]:
    """Return a column that, unlike SQLAlchemy's default, is NOT NULL unless it says otherwise."""
    return sa.Column(name, kind, nullable=nullable, **options)


def index(table: str, *columns: str) -> sa.Index:
    """Return an index of several columns, named as a migration names it."""
    return sa.Index("_".join(("ix", table, *columns)), *columns)
