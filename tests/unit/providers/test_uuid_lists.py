import pytest
from kilonova.objects.errors import InvalidRequest
from kilonova.providers.names import check_uuids

UUID = "01234567-89ab-cdef-0123-456789abcdef"


def test_uuids_come_back_in_lower_case():
    assert check_uuids([], "members") == ()
    assert check_uuids([UUID, UUID], "members") == (UUID, UUID)
    assert check_uuids(iter([UUID, UUID.upper()]), "members") == (UUID, UUID)


@pytest.mark.parametrize(
    "texts", [[""], [UUID, UUID[:-1] + "g"], [f"{UUID},{UUID}"], [UUID[:-1], f"f{UUID}"]]
)
def test_list_with_anything_but_uuids_is_refused(texts):
    with pytest.raises(InvalidRequest, match=r"members: .* is not a UUID"):
        check_uuids(texts, "members")
