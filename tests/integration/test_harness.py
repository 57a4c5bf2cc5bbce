"""The harness gives what the other tests rely on: isolation, durability and restarts."""

import ssl

import aio_pika
import pytest
from kilonova.testing.rabbitmq import VHOST_BATCH


async def test_buses_share_no_queue(rabbitmq):
    # More than one batch, so that the last is made while the broker runs.
    urls = [rabbitmq.create_bus().replace("rabbit:", "amqp:") for _ in range(VHOST_BATCH + 1)]
    async with await aio_pika.connect(urls[0]) as first, await aio_pika.connect(urls[-1]) as last:
        await (await first.channel()).declare_queue("mine", durable=True)
        with pytest.raises(aio_pika.exceptions.ChannelNotFoundEntity):
            await (await last.channel()).get_queue("mine")


async def test_broker_keeps_its_address_and_queues_across_a_restart(rabbitmq, tls_transport):
    url = tls_transport.url.replace("rabbit:", "amqps:")
    trust = ssl.create_default_context(cafile=tls_transport.ca_file)
    async with await aio_pika.connect(url, ssl_context=trust) as before:
        await (await before.channel()).declare_queue("kept", durable=True)
    rabbitmq.restart()
    async with await aio_pika.connect(url, ssl_context=trust) as after:
        assert (await (await after.channel()).get_queue("kept")).name == "kept"


@pytest.mark.parametrize(
    ("name", "durability", "on"),
    [
        ("postgresql", "SHOW fsync", "on"),
        ("mariadb", "SELECT @@innodb_flush_log_at_trx_commit", "1"),
        pytest.param(
            "mysql", "SELECT @@innodb_flush_log_at_trx_commit", "1", marks=pytest.mark.slow
        ),
    ],
)
def test_database_is_durable_across_a_restart(request, name, durability, on):
    server = request.getfixturevalue(name)
    server.start()
    url = server.create_database()
    server.query("CREATE TABLE kept (n INT); INSERT INTO kept VALUES (7)", url)
    server.restart()
    assert server.query("SELECT n FROM kept", url) == "7"
    assert server.query(durability) == on
