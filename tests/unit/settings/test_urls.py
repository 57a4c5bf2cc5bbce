import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kilonova.settings import Settings, hide_password


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("rabbit://u:p@a:5672,u:q@[::1]:5672/v", "rabbit://u:***@a:5672,u:***@[::1]:5672/v"),
        ("rabbit://u:p@a,v:q@b/", "rabbit://u:***@b/"),
        ("mysql+pymysql://u:p@ss/w#r?d@db/nova", "mysql+pymysql://u:***@db/nova"),
        ("postgresql://db/x?Password=p&ssl=1", "postgresql://db/x?Password=***&ssl=1"),
        ("u:p@db", "u:***@db"),
        ("rabbit://u:secret", "rabbit://u:***"),
    ],
)
def test_passwords_are_hidden(url, shown):
    assert hide_password(url) == shown


@pytest.mark.parametrize(
    "url", ["memory://", "sqlite:////a/b.db", "rabbit://a:1,[::1]:2/", "postgresql://u@db:5432/x"]
)
def test_a_url_without_a_password_is_shown_whole(url):
    assert hide_password(url) == url


@settings(derandomize=True, max_examples=200, database=None)
@given(st.lists(st.sampled_from([*"Z@:,/?#&=[] \n", "?password="]), min_size=1).map("".join))
def test_no_part_of_an_odd_password_shows(password):
    assert "Z" not in hide_password(f"rabbit://u:{password}@a:1,u:{password}@b/v")


def test_urls_stay_out_of_a_repr():
    url = "rabbit://u:hunter2@a:5672,u:hunter2@[::1]/v"
    given = Settings(default={"transport_url": url}, database={"connection": "mysql://u:hunter2@h"})
    assert given.default.transport_url == url
    assert "hunter2" not in f"{given} {given!r}"
