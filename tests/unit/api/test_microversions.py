"""Reading the microversion from a request's headers."""

import pytest
from kilonova.api.common.errors import ApiError
from kilonova.api.common.microversions import HEADER, Microversions, Version
from starlette.datastructures import Headers

SERVED = Microversions("compute", Version(2, 1), Version(2, 88), "legacy")


def negotiate(*values, legacy=None):
    pairs = [(HEADER.lower(), value) for value in values]
    pairs += [] if legacy is None else [("legacy", legacy)]
    return SERVED.negotiate(Headers(raw=[(k.encode(), v.encode()) for k, v in pairs]))


@pytest.mark.parametrize(
    ("values", "legacy", "minor"),
    [
        ([], None, 1),
        (["placement 1.5"], None, 1),
        (["placement 1.5"], "2.7", 7),
        (["Compute  LATEST"], "2.7", 88),
        (["compute 2.3, compute 2.4", "placement 1.5"], None, 4),
        (["compute 2.3", "compute 2.4"], None, 4),
    ],
)
def test_last_entry_for_the_service_wins_over_the_legacy_header(values, legacy, minor):
    assert negotiate(*values, legacy=legacy) == (2, minor)


@pytest.mark.parametrize(
    ("number", "status"), [("", 400), ("2", 400), ("2.+5", 400), ("2.1_0", 400), ("2.89", 406)]
)
def test_bad_version_is_refused_in_either_header(number, status):
    for values, legacy in (([f"compute {number}"], None), ([], number)):
        with pytest.raises(ApiError) as caught:
            negotiate(*values, legacy=legacy)
        assert caught.value.status == status
