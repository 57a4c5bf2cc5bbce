"""Every table of the store. A record's fields have the names of its table's columns.

A change here needs a migration in ``migrations/versions/``.
"""

from typing import Any

import sqlalchemy as sa

from ..objects.messages.baremetal import MAX_RESOURCE_CLASS_LENGTH
from ..objects.messages.servers import GuestState, MoveKind, ServerDetails, Status
from ..providers.details import Details
from ..providers.host import Hypervisor
from ..providers.numa.cells import HostCell
from ..providers.numa.devices import DevicePool
from ..providers.numa.pinning import HeldPinning
from ..providers.numa.topology import NumaTopology, PendingNumaClaim
from ..providers.provider import Allocations, Inventory, Resources
from ..providers.request.model import Candidate
from .columns import NAME, TEXT, UUID, Document, column, index, word
from .records import Event, Failure, MoveEnd, Step

metadata = sa.MetaData()

# The change feed. The one row of "revision" is also the lock that every writer takes.
revision = sa.Table(
    "revision",
    metadata,
    column("id", sa.Integer, primary_key=True, autoincrement=False),
    column("value", sa.BigInteger),
)
feed = sa.Table(
    "feed",
    metadata,
    column("revision", sa.BigInteger, primary_key=True, autoincrement=False),
    column("entry", TEXT),
)

# Hosts, and the services that run the cloud.
hosts = sa.Table(
    "hosts",
    metadata,
    column("uuid", UUID, primary_key=True),
    column("name", NAME, unique=True, index=True),
    column("cell_uuid", UUID),
    column("disabled", sa.Boolean),
    column("disabled_reason", TEXT, nullable=True),
    column("forced_down", sa.Boolean),
    column("aggregates", Document(frozenset[str], common=True)),
    column("hypervisor", Document(Hypervisor, common=True)),
)
agents = sa.Table(
    "agents",
    metadata,
    column("host_uuid", UUID, primary_key=True),
    column("uuid", UUID, nullable=True, unique=True, index=True),
    column("simulation", Document(dict[str, Any], common=True), nullable=True),
    column("version", sa.Integer, nullable=True, index=True),
    column("host_ip", NAME, nullable=True),
    column("booted_at", sa.Double, nullable=True),
    column("holder", UUID, nullable=True),
)
services = sa.Table(
    "services",
    metadata,
    column("uuid", UUID, primary_key=True),
    column("kind", NAME),
    column("host", NAME),
    column("version", sa.Integer),
    column("seen_at", sa.Double),
)
aggregates = sa.Table(
    "aggregates",
    metadata,
    column("uuid", UUID, primary_key=True),
    column("name", NAME, unique=True, index=True),
    column("metadata", Document(dict[str, str])),
)
# Apart from "aggregates", whose rows the bridge compares with Nova's.
aggregate_times = sa.Table(
    "aggregate_times",
    metadata,
    column("uuid", UUID, primary_key=True),
    column("created_at", sa.Double, nullable=True),
    column("updated_at", sa.Double, nullable=True),
)
cells = sa.Table(
    "cells",
    metadata,
    column("uuid", UUID, primary_key=True),
    column("name", NAME),
    column("disabled", sa.Boolean),
    column("unreachable", sa.Boolean),
)
# Where Nova has each of its instances. Its rows are InstanceLocation records.
residents = sa.Table(
    "residents",
    metadata,
    column("uuid", UUID, primary_key=True),
    column("cell_uuid", UUID),
    column("hosts", Document(frozenset[str], common=True)),
    column("vacated", Document(frozenset[str], common=True)),
)
heartbeats = sa.Table(
    "heartbeats",
    metadata,
    column("host_uuid", UUID, primary_key=True),
    column("seen_at", sa.Double),
    column("heard_at", sa.Double, nullable=True),
)
# The clock on which silence is measured. See liveness.py.
listening = sa.Table(
    "listening",
    metadata,
    column("id", sa.Integer, primary_key=True, autoincrement=False),
    column("seconds", sa.Double),
    column("advanced_at", sa.Double),
)

# Providers, and who holds what of them.
providers = sa.Table(
    "providers",
    metadata,
    column("uuid", UUID, primary_key=True),
    column("name", NAME, unique=True, index=True),
    column("root_uuid", UUID, index=True),
    column("parent_uuid", UUID, nullable=True),
    column("host_uuid", UUID, nullable=True, index=True),
    column("generation", sa.BigInteger),
    column("inventories", Document(dict[str, Inventory], common=True)),
    column("traits", Document(frozenset[str], common=True)),
    column("aggregates", Document(frozenset[str], common=True)),
)
usages = sa.Table(
    "usages",
    metadata,
    column("provider_uuid", UUID, primary_key=True),
    column("used", Document(Resources)),
    column("consumers", sa.Integer),
    column("generation", sa.BigInteger),
    column("io_ops", sa.Integer),
    column("failed_builds", sa.Integer),
    column("instances", sa.Integer, nullable=True),
    column("arrivals", Document(tuple[PendingNumaClaim, ...]), nullable=True),
)
details = sa.Table(
    "details",
    metadata,
    column("uuid", UUID, primary_key=True),
    column("details", Document(Details)),
)
topologies = sa.Table(
    "topologies",
    metadata,
    column("uuid", UUID, primary_key=True),
    column("topology", Document(NumaTopology, common=True)),
)
pinnings = sa.Table(
    "pinnings",
    metadata,
    column("uuid", UUID, primary_key=True),
    column("cells", Document(tuple[HostCell, ...], common=True)),
    column("pools", Document(tuple[DevicePool, ...], common=True), nullable=True),
    column("cpu_ratio", sa.Double),
    column("ram_ratio", sa.Double),
    column("held", Document(tuple[HeldPinning, ...])),
    column("generation", sa.BigInteger),
)
consumers = sa.Table(
    "consumers",
    metadata,
    column("uuid", UUID, primary_key=True),
    column("project_id", NAME, index=True),
    column("user_id", NAME),
    column("group_uuid", UUID, nullable=True, index=True),
    column("generation", sa.BigInteger),
    column("claim_key", NAME, nullable=True),
    column("choices", Document(tuple[Candidate, ...])),
    column("type", NAME, nullable=True),
)
allocations = sa.Table(
    "allocations",
    metadata,
    column("consumer_uuid", UUID, primary_key=True),
    column("provider_uuid", UUID, primary_key=True, index=True),
    column("resource_class", NAME, primary_key=True),
    column("amount", sa.Integer),
    column("place", sa.Integer, nullable=True),  # of the provider, among the consumer's
)

# The servers that the conductor builds, and the work on them.
servers = sa.Table(
    "servers",
    metadata,
    column("uuid", UUID, primary_key=True),
    column("name", NAME),
    column("project_id", NAME),
    column("user_id", NAME),
    column("status", word(Status)),
    column("request_spec", TEXT),
    column("created_at", sa.Double),
    column("updated_at", sa.Double),
    column("host_uuid", UUID, nullable=True, index=True),
    column("node_uuid", UUID, nullable=True),
    column("fault", TEXT, nullable=True),
    column("state", word(GuestState), nullable=True),
    column("reservation_id", sa.String(32), nullable=True),
    column("launch_index", sa.Integer, nullable=True),
    column("launched_at", sa.Double, nullable=True),
    column("address", sa.String(32), nullable=True, index=True),
    index("servers", "status", "created_at", "uuid"),
    index("servers", "status", "project_id", "created_at", "uuid"),
    index("servers", "status", "updated_at", "uuid"),
)
# Apart from "servers", whose row is rewritten at each step. A server with no details has no row.
server_details = sa.Table(
    "server_details",
    metadata,
    column("uuid", UUID, primary_key=True),
    column("details", Document(ServerDetails)),
)
operations = sa.Table(
    "operations",
    metadata,
    column("server_uuid", UUID, primary_key=True),
    column("uuid", UUID, index=True),
    column("step", word(Step)),
    column("epoch", sa.Integer),
    column("step_epoch", sa.Integer),
    column("lease_until", sa.Double),
    column("deadline", sa.Double),
    column("forced_hosts", Document(tuple[str, ...])),
    column("alternates", Document(tuple[Candidate, ...])),
    column("failures", Document(tuple[Failure, ...])),
)
migrations = sa.Table(
    "migrations",
    metadata,
    column("uuid", UUID, primary_key=True),
    column("server_uuid", UUID, index=True),
    column("kind", word(MoveKind)),
    column("status", sa.String(32)),
    column("project_id", NAME),
    column("user_id", NAME),
    column("created_at", sa.Double, index=True),
    column("updated_at", sa.Double, index=True),
    column("source", Document(MoveEnd)),
    column("old_flavor", TEXT),
    column("new_flavor", TEXT),
    column("status_before", word(Status)),
    column("requested_host", NAME, nullable=True),
    column("may_stay", sa.Boolean),
    column("destination", Document(MoveEnd), nullable=True),
    column("pooled", Document(Allocations)),
    column("disturbed", sa.Boolean),
    column("fault", TEXT, nullable=True),
    column("state_after", word(GuestState), nullable=True),
    column("source_stopped", sa.Boolean, nullable=True),
    column("may_run_there", sa.Boolean, nullable=True),
)
actions = sa.Table(
    "actions",
    metadata,
    column("uuid", UUID, primary_key=True),
    column("server_uuid", UUID, index=True),
    column("name", sa.String(32)),
    column("request_id", NAME),
    column("project_id", NAME),
    column("user_id", NAME),
    column("started_at", sa.Double),
    column("updated_at", sa.Double),
    column("open_for", UUID, nullable=True, index=True),
    column("busy_roots", Document(frozenset[str])),
    column("events", Document(tuple[Event, ...])),
)
# Its rows are Overcommit records. See allocations/overcommit.py.
shortfalls = sa.Table(
    "shortfalls",
    metadata,
    column("provider_uuid", UUID, primary_key=True),
    column("amounts", Document(Resources)),
)

# The catalog, and the credentials of the API.
flavors = sa.Table(
    "flavors",
    metadata,
    column("id", NAME, primary_key=True),
    column("name", NAME, unique=True, index=True),
    *(column(n, sa.Integer) for n in ("vcpus", "memory_mb", "root_gb", "ephemeral_gb", "swap")),
    column("is_public", sa.Boolean),
    column("description", TEXT, nullable=True),
    column("extra_specs", Document(dict[str, str])),
    column("projects", Document(frozenset[str], common=True)),
    column("rxtx_factor", sa.Double, nullable=True),
)
images = sa.Table(
    "images",
    metadata,
    column("id", UUID, primary_key=True),
    column("name", NAME, nullable=True),
    column("owner", NAME, nullable=True),
    column("visibility", NAME),
    column("created_at", sa.Double),
    column("updated_at", sa.Double),
    column("protected", sa.Boolean),
    column("min_ram", sa.Integer),
    column("min_disk", sa.Integer),
    column("disk_format", NAME, nullable=True),
    column("container_format", NAME, nullable=True),
    column("tags", Document(frozenset[str], common=True)),
    column("properties", Document(dict[str, str])),
    index("images", "created_at", "id"),
    index("images", "owner", "created_at", "id"),
    index("images", "visibility", "created_at", "id"),
)
server_groups = sa.Table(
    "server_groups",
    metadata,
    column("id", UUID, primary_key=True),
    column("name", NAME),
    column("project_id", NAME, index=True),
    column("user_id", NAME),
    column("policy", NAME),
    column("max_server_per_host", sa.Integer, nullable=True),
    index("server_groups", "project_id", "id"),
)
key_pairs = sa.Table(
    "key_pairs",
    metadata,
    column("id", NAME, primary_key=True),
    column("user_id", NAME, index=True),
    column("name", NAME),
    column("type", sa.String(32)),
    column("public_key", TEXT),
    column("fingerprint", NAME),
    column("created_at", sa.Double),
)
quotas = sa.Table(
    "quotas",
    metadata,
    column("id", NAME, primary_key=True),
    column("limits", Document(dict[str, int])),
)
# What a cloud was given at a start, so that it is not given again after an operator deletes it.
catalog_offers = sa.Table("catalog_offers", metadata, column("id", NAME, primary_key=True))
passwords = sa.Table(
    "passwords",
    metadata,
    column("id", NAME, primary_key=True),
    column("user_name", NAME, index=True),
    column("source", NAME),
    column("hashed", NAME),
)
signing_keys = sa.Table(
    "signing_keys", metadata, column("purpose", NAME, primary_key=True), column("secret", NAME)
)

# The traits and resource classes that were created through the Placement API.
custom_names = sa.Table(
    "custom_names",
    metadata,
    column("kind", sa.String(32), primary_key=True),
    column("name", NAME, primary_key=True),
)
# The registry behind the bare metal API.
baremetal_nodes = sa.Table(
    "baremetal_nodes",
    metadata,
    column("uuid", UUID, primary_key=True),
    column("name", NAME, nullable=True, index=True, unique=True),
    column("driver", NAME),
    column("conductor_group", NAME),
    column("provision_state", sa.String(32)),
    column("power_state", sa.String(32), nullable=True),
    column("maintenance", sa.Boolean),
    column("maintenance_reason", TEXT, nullable=True),
    column("instance_uuid", UUID, nullable=True, index=True, unique=True),
    column("traits", Document(list[str])),
    column("properties", TEXT),
    column("instance_info", TEXT),
    column("driver_info", TEXT),
    column("extra", TEXT),
    column("created_at", sa.Double),
    column("updated_at", sa.Double, nullable=True),
    column("provision_updated_at", sa.Double, nullable=True),
    column("resource_class", sa.String(MAX_RESOURCE_CLASS_LENGTH), nullable=True),
    index("baremetal_nodes", "created_at", "uuid"),
)
# The schedulers' decision log. Each row holds many decisions.
decision_pages = sa.Table(
    "decision_pages",
    metadata,
    column("uuid", UUID, primary_key=True),
    column("latest_at", sa.Double, index=True),
    column("size", sa.Integer),
    column("scheduler", NAME),
    column("servers", TEXT),
    column("entries", TEXT),
)
# How a shadow judged each call to a stock scheduler. One row stands for many dropped calls.
shadow_calls = sa.Table(
    "shadow_calls",
    metadata,
    column("uuid", UUID, primary_key=True),
    column("at", sa.Double, index=True),
    column("outcome", sa.String(32)),
    column("calls", sa.Integer),
    column("seconds", sa.Double, nullable=True),
    column("finding", TEXT, nullable=True),
)
