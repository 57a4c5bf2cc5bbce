"""The base of every section of the configuration, and the types that its options share."""

from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field


class Section(BaseModel):
    """The options under one ``[heading]``. Each field is an option, under Nova's name for it.

    Give each field a default and a description, which the reference in the docs is made from.
    A field with ``repr=False`` is a secret, and its value is kept out of errors. A plain ``bool``
    reads every spelling that oslo.config does.
    """

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, hide_input_in_errors=True
    )


class Repeatable:
    """Marks an option whose lines add up, as oslo.config's MultiStrOpt's do."""


def _split_at_commas(value: object) -> object:
    if not isinstance(value, str):
        return value
    items = (item.strip().strip("\"'") for item in value.replace("\n", ",").split(","))
    return tuple(item for item in items if item)


CommaList = Annotated[tuple[str, ...], BeforeValidator(_split_at_commas)]
RepeatedList = Annotated[CommaList, Repeatable]
Seconds = Annotated[float, Field(ge=0)]
PositiveSeconds = Annotated[float, Field(gt=0)]
Count = Annotated[int, Field(ge=0, le=2**31 - 1)]
PositiveCount = Annotated[int, Field(ge=1, le=2**31 - 1)]
