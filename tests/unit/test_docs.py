"""The docs name only files that exist."""

import re

import pytest

from tests.support import source

FOLDERS = "|".join([*source.packages(), *source.NOT_SHIPPED])
PATH = re.compile(rf"`((?:{FOLDERS})/[\w/]*(?:\.py|/))`")
PAGES = [*source.ROOT.glob("*.md"), *(source.ROOT / "docs").rglob("*.md")]


@pytest.mark.parametrize("page", sorted(str(page.relative_to(source.ROOT)) for page in PAGES))
def test_every_path_in_a_page_exists(page):
    paths = PATH.findall((source.ROOT / page).read_text("utf-8"))
    assert [path for path in paths if not (source.ROOT / path).exists()] == []


def test_paths_are_found_in_a_page():
    assert PATH.findall("In `rpc/levels.py`, `api/common/` and `GET /servers`.") == [
        "rpc/levels.py",
        "api/common/",
    ]
