"""The database URLs that deployment tools write into a nova.conf."""

import ssl

import pytest
from kilonova.settings import Settings, SettingsError
from kilonova.store.engine.database import Database
from kilonova.store.engine.dialects import DatabaseAddress

URL = "mysql+pymysql://nova:secret@db/nova?charset=utf8&"


@pytest.mark.parametrize(
    ("query", "checks_name"),
    [
        ("ssl_verify_cert=true", False),
        ("ssl_verify_cert=true&ssl_verify_identity=true", True),
        ("ssl_capath=/etc/ssl/certs", True),
        ("ssl_capath=/etc/ssl/certs&ssl_check_hostname=false", False),
    ],
)
def test_tls_options_of_pymysql_are_honoured(query, checks_name):
    context = DatabaseAddress.of(URL + query, "here").connect_args["ssl"]
    assert (context.verify_mode, context.check_hostname) == (ssl.CERT_REQUIRED, checks_name)


def test_unknown_tls_option_is_refused():
    with pytest.raises(SettingsError, match="ssl_disabled is not supported"):
        DatabaseAddress.of(URL + "ssl_disabled=true", "here")


def test_pool_that_is_tuned_for_nova_does_not_shrink_ours():
    novas = {"connection": "mysql+pymysql://db/nova", "max_pool_size": 1}
    beside = Settings(database=novas, kilonova_database={"connection": "postgresql://db/ours"})
    sizes = [Database(each)._engine.pool.size() for each in (Settings(database=novas), beside)]
    assert sizes == [1, 5]
