"""The options of ``[oslo_messaging_rabbit]``, under oslo.messaging's names."""

import socket
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from .base import Count, PositiveSeconds, Seconds, Section


def _blank_is_none(value: object) -> object:
    return value or None


def _compression_name(value: object) -> object:
    name = value.lower() if isinstance(value, str) else value
    return {"": None, "zlib": "gzip", "bz2": "bzip2", "bzip": "bzip2"}.get(str(name), name)


OptionalPath = Annotated[Path | None, BeforeValidator(_blank_is_none)]
Compression = Annotated[Literal["gzip", "bzip2"] | None, BeforeValidator(_compression_name)]


class RabbitSettings(Section):
    """How RabbitMQ is reached, and how queues are declared. All users of a bus must agree."""

    amqp_durable_queues: bool = Field(
        default=False, description="Make the exchange and its queues durable."
    )
    amqp_auto_delete: bool = Field(
        default=False, description="Delete the exchange and its queues when they are unused."
    )
    rabbit_quorum_queue: bool = Field(
        default=False, description="Make topic and server queues durable quorum queues."
    )
    rabbit_transient_quorum_queue: bool = Field(
        default=False, description="Make reply and fanout queues durable quorum queues."
    )
    rabbit_quorum_delivery_limit: Count = Field(
        default=0, description="`x-delivery-limit` of quorum queues, unless 0."
    )
    rabbit_quorum_max_memory_length: Count = Field(
        default=0, description="`x-max-in-memory-length` of quorum queues, unless 0."
    )
    rabbit_quorum_max_memory_bytes: int = Field(
        default=0, ge=0, description="`x-max-in-memory-bytes` of quorum queues, unless 0."
    )
    rabbit_ha_queues: bool = Field(default=False, description="Give queues `x-ha-policy=all`.")
    rabbit_transient_queues_ttl: Count = Field(
        default=1800, description="Seconds that an unused reply or fanout queue lasts; 0 is always."
    )
    rabbit_stream_fanout: bool = Field(
        default=False, description="Read fanouts from one stream, not from a queue per process."
    )
    rabbit_qos_prefetch_count: int = Field(
        default=0, ge=0, le=65535, description="Unacknowledged messages per consumer; 0 means 256."
    )
    use_queue_manager: bool = Field(
        default=False,
        description="Name reply and fanout queues `hostname:processname:number`, not at random.",
    )
    hostname: str = Field(
        default_factory=socket.gethostname, description="The host in those queue names."
    )
    processname: str = Field(default="kilonova", description="The process in those queue names.")
    kombu_compression: Compression = Field(
        default=None, description="Compress what is sent, with `gzip` or `bzip2`."
    )
    kombu_failover_strategy: Literal["round-robin", "shuffle"] = Field(
        default="round-robin", description="The order in which the URL's brokers are tried."
    )
    rabbit_retry_interval: PositiveSeconds = Field(
        default=1.0, description="Seconds to wait after every broker has been tried."
    )
    rabbit_retry_backoff: Seconds = Field(
        default=2.0, description="Seconds added to that wait each time."
    )
    rabbit_interval_max: PositiveSeconds = Field(default=3.0, description="The longest such wait.")
    heartbeat_timeout_threshold: int = Field(
        default=6,
        ge=0,
        lt=65535,
        description="The AMQP heartbeat timeout in seconds; 0 is none. A connection that falls "
        "silent is replaced after three to four times as long.",
    )
    kilonova_message_path: Literal["frames", "aio-pika"] = Field(
        default="frames",
        description="How messages are sent and received: with `frames` that kilonova handles at "
        "the socket, or through the public API of `aio-pika`, which costs more CPU. "
        "Processes on one bus may differ in this.",
    )
    ssl: bool = Field(default=False, description="Connect over TLS.")
    ssl_ca_file: OptionalPath = Field(
        default=None, description="Who may sign the broker's certificate. Unset: the system's CAs."
    )
    ssl_cert_file: OptionalPath = Field(default=None, description="The client's certificate.")
    ssl_key_file: OptionalPath = Field(default=None, description="The key of that certificate.")
    ssl_enforce_hostname_verification: bool = Field(
        default=True, description="Require the broker's certificate to name its host."
    )

    @model_validator(mode="after")
    def _check_queue_type(self) -> Self:
        if self.rabbit_quorum_queue or self.rabbit_transient_quorum_queue:
            if self.rabbit_ha_queues:
                raise ValueError("rabbit_ha_queues cannot be combined with quorum queues")
            if self.rabbit_quorum_queue and self.amqp_auto_delete:
                raise ValueError("amqp_auto_delete cannot be combined with rabbit_quorum_queue")
        return self
