"""Applying a JSON Patch to a bare metal node."""

import json

import pytest
from kilonova.api.baremetal.fields import Settable
from kilonova.api.baremetal.patching import PatchOperation, patched
from kilonova.objects.errors import InvalidRequest
from kilonova.objects.messages.baremetal import BareMetalNode

EXTRA = {"list": [1, 2], "text": "ab"}


def extra_after(op, path):
    node = BareMetalNode(
        uuid="00000000-0000-4000-8000-000000000001",
        provision_state="enroll",
        power_state=None,
        created_at=0,
        **Settable(driver="fake-hardware", extra=EXTRA).node_fields(),
    )
    return json.loads(patched(node, [PatchOperation(op=op, path=f"/extra/{path}", value=9)]).extra)


@pytest.mark.parametrize(
    ("op", "path", "changed"),
    [
        ("add", "list/-", {"list": [1, 2, 9]}),
        ("replace", "list/01", {"list": [1, 9]}),
        ("add", "01", {"01": 9}),
        ("add", "a~b~1c", {"a~b/c": 9}),
    ],
)
def test_path_is_followed_even_if_it_is_loosely_spelled(op, path, changed):
    assert extra_after(op, path) == EXTRA | changed


@pytest.mark.parametrize("op", ["add", "replace", "remove"])
@pytest.mark.parametrize("path", ["list/3", "list/x", "list/-/a", "list/0/a", "text/0", "no/01"])
def test_path_that_leads_nowhere_is_named(op, path):
    with pytest.raises(InvalidRequest, match=f"Cannot {op} '/extra/{path}': no such place"):
        extra_after(op, path)
