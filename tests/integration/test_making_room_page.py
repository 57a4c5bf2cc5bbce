"""docs/getting-started/making-room.md, followed as a new user would."""

import pytest

from tests.support.pages import follow


@pytest.mark.slow
def test_page_leads_from_a_refusal_to_room(services):
    _, outputs = follow(services, "docs/getting-started/making-room.md", "fragmented.yaml")
    assert [done.returncode for done in outputs] == [0] * 4
