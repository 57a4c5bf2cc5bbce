"""How often the cache checks a token. tests/clients/test_keystone.py tests a real Keystone."""

import asyncio

import pytest
from kilonova.api.common.auth import Caller
from kilonova.api.identity import cache
from kilonova.objects.errors import Unavailable


@pytest.fixture
def asked():
    return []


@pytest.fixture
def tokens(asked):
    async def check(token):
        asked.append(token)
        await asyncio.sleep(0)
        if token == "away":
            raise Unavailable(token)
        return None if token.startswith("bad") else (Caller(token, "p", frozenset()), 1000)

    return cache.TokenCache(check, 300, lambda: 0)


async def test_requests_share_one_check_even_if_the_first_leaves(tokens, asked):
    first, *others = (asyncio.create_task(tokens.validate("a")) for _ in range(5))
    await asyncio.sleep(0)
    first.cancel()
    assert {caller.user_id for caller in await asyncio.gather(*others)} == {"a"}
    assert asked == ["a"]


async def test_least_used_token_makes_room_and_bad_ones_take_none(tokens, asked, monkeypatch):
    monkeypatch.setattr(cache, "MAX_TOKENS", 2)
    for token in ("a", "b", "bad1", "bad2", "a", "c", "a", "b"):
        await tokens.validate(token)
    assert asked == ["a", "b", "bad1", "bad2", "c", "b"]


async def test_outage_is_not_remembered(tokens, asked):
    for _ in range(2):
        with pytest.raises(Unavailable):
            await tokens.validate("away")
    assert asked == ["away", "away"]
