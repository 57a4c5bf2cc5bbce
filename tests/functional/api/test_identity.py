import logging

import pytest
from kilonova.api.common.backend import Backend
from kilonova.api.identity.passwords import enrol_users, is_password
from kilonova.api.identity.tokens import Tokens
from kilonova.settings import SettingsError, load_settings
from kilonova.store.catalog.credentials import PASSWORDS

from tests.support.api import login_body
from tests.support.clouds import settings_for

LOGIN = "/identity/v3/auth/tokens"


def backend_of(cloud, **options):
    settings = settings_for(cloud.settings.default.state_path, kilonova_api=options)
    return Backend.of(settings, cloud.store, cloud.transport)


async def test_only_the_right_password_and_project_get_a_token(serve, caplog):
    caplog.set_level(logging.DEBUG, "kilonova")
    api = await serve(only=[])
    admin, alice, _ = api.credentials
    for body, status in [
        (login_body("alice", alice.password, "research"), 201),
        (login_body("alice", alice.password, "admin"), 401),
        (login_body("alice", admin.password), 401),
        (login_body("nobody", alice.password), 401),
        (login_body(["alice"], alice.password), 400),
    ]:
        reply = await api.anonymous.post(LOGIN, json=body)
        assert reply.status_code == status
        assert alice.password not in reply.text
    stored = await api.cloud.rows(PASSWORDS.table.select())
    for secret in (alice.password, api.member.headers["X-Auth-Token"]):
        assert secret not in f"{stored}{caplog.text}"


async def test_token_works_in_another_process_until_it_expires(start):
    cloud, now = await start(only=[]), [1000.0]
    cloud.store.clock = lambda: now[0]
    backend = backend_of(cloud, users=["alice:research:member"], token_lifetime=60)
    token, _ = (await Tokens.load(backend)).issue(backend.settings.kilonova_api.accounts[1])
    other = await Tokens.load(backend)
    assert not (await other.validate(token)).is_admin
    assert await (await Tokens.load(backend_of(cloud))).validate(token) is None  # alice has left
    for altered in (token.replace("_1060", "_9060"), token[:-1], "é", "_"):
        assert await other.validate(altered) is None
    now[0] = 1060
    assert await other.validate(token) is None


async def test_each_state_folder_keeps_its_own_generated_password(start):
    cloud = await start(only=[])
    backend = backend_of(cloud)

    async def enrol(holder, **known):
        return (await enrol_users(backend, holder, known))[0].password

    async def works(*passwords):
        (admin,) = backend.settings.kilonova_api.accounts
        return [await is_password(cloud.store, admin, each) for each in passwords]

    first, second = await enrol("one"), await enrol("two")
    assert await enrol("one", admin=first) == first
    third = await enrol("two", admin="edited")
    assert await works(first, second, third, "edited") == [True, False, True, False]
    backend = backend_of(cloud, admin_password="chosen")
    assert await works(await enrol("one", admin=first), first) == [True, False]


def test_bad_user_is_reported_without_its_password(tmp_path):
    (path := tmp_path / "conf").write_text("[kilonova_api]\nusers = eve:lab:boss:hunter2\n")
    with pytest.raises(SettingsError, match=r"line 2.*NAME:PROJECT") as raised:
        load_settings([path])
    assert "hunter2" not in str(raised.value)
