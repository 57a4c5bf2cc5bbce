"""Bulk-loads a fleet into stock's schemas. Arguments: FLEET BUS API CELL0 CELL1 PLACEMENT."""

import contextlib
import datetime
import json
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import sqlalchemy as sa
from nova import objects
from nova.objects.service import SERVICE_VERSION

from ...fleet import Json
from .hardware import numa_topology, pci_stats

CELL0_UUID = "00000000-0000-0000-0000-000000000000"
CELL1_ID = 2


def _now() -> datetime.datetime:
    return datetime.datetime.now(datetime.UTC).replace(tzinfo=None, microsecond=0)


def _insert(db: sa.Connection, table: str, rows: Iterable[Json], **shared: object) -> None:
    now = _now()
    batch = [{**row, **shared, "created_at": now, "updated_at": now} for row in rows]
    if batch:
        db.execute(sa.table(table, *map(sa.column, batch[0])).insert(), batch)


def _ids_by_name(db: sa.Connection, table: str) -> dict[str, int]:
    return {row.name: row.id for row in db.execute(sa.text(f"SELECT name, id FROM {table}"))}


def _compute_node(fleet: Json, id_: int, host: Json) -> Json:
    inventories, count = host["inventories"], len(host["instances"])
    total = {name: inv["total"] for name, inv in inventories.items()}
    sizes = [fleet["flavors"][instance["flavor"]] for instance in host["instances"]]
    used = {
        name: inv["reserved"] + sum(size.get(name, 0) for size in sizes)
        for name, inv in inventories.items()
    }
    free_disk = total["DISK_GB"] - used["DISK_GB"]
    return {
        "id": id_,
        "service_id": id_,
        "uuid": host["uuid"],
        "host": host["name"],
        "hypervisor_hostname": host["name"],
        "vcpus": total["VCPU"] + total.get("PCPU", 0),
        "memory_mb": total["MEMORY_MB"],
        "local_gb": total["DISK_GB"],
        "vcpus_used": used["VCPU"] + used.get("PCPU", 0),
        "numa_topology": numa_topology(host, sizes),
        "pci_stats": pci_stats(host),
        "memory_mb_used": used["MEMORY_MB"],
        "local_gb_used": used["DISK_GB"],
        "free_ram_mb": total["MEMORY_MB"] - used["MEMORY_MB"],
        "free_disk_gb": free_disk,
        "disk_available_least": free_disk,
        "cpu_allocation_ratio": inventories["VCPU"]["allocation_ratio"],
        "ram_allocation_ratio": inventories["MEMORY_MB"]["allocation_ratio"],
        "disk_allocation_ratio": inventories["DISK_GB"]["allocation_ratio"],
        "running_vms": count,
        "stats": json.dumps({"num_instances": str(count), "io_workload": "0"}),
    }


def load_api(
    db: sa.Connection, fleet: Json, cell0_url: str, cell1_url: str, transport: str
) -> None:
    columns = ("id", "uuid", "name", "database_connection", "transport_url")
    cells = [
        (1, CELL0_UUID, "cell0", cell0_url, "none:///"),
        (CELL1_ID, fleet["cell_uuid"], "cell1", cell1_url, transport),
    ]
    _insert(db, "cell_mappings", (dict(zip(columns, c, strict=True)) for c in cells), disabled=0)
    _insert(db, "host_mappings", ({"host": h["name"]} for h in fleet["hosts"]), cell_id=CELL1_ID)
    for id_, agg in enumerate(fleet["aggregates"], 1):
        _insert(db, "aggregates", [{"id": id_, "uuid": agg["uuid"], "name": agg["name"]}])
        _insert(db, "aggregate_hosts", ({"host": h} for h in agg["hosts"]), aggregate_id=id_)
        metadata = ({"key": key, "value": value} for key, value in agg["metadata"].items())
        _insert(db, "aggregate_metadata", metadata, aggregate_id=id_)


def load_cell(db: sa.Connection, fleet: Json) -> None:
    hosts = list(enumerate(fleet["hosts"], 1))
    _insert(
        db,
        "services",
        ({"id": id_, "uuid": h["service_uuid"], "host": h["name"]} for id_, h in hosts),
        binary="nova-compute",
        topic="compute",
        version=SERVICE_VERSION,
        last_seen_up=_now(),
        report_count=1,
        disabled=0,
        forced_down=0,
        deleted=0,
    )
    _insert(
        db,
        "compute_nodes",
        (_compute_node(fleet, id_, h) for id_, h in hosts),
        hypervisor_type=fleet["hypervisor"]["type"],
        hypervisor_version=fleet["hypervisor"]["version"],
        supported_instances=json.dumps(fleet["hypervisor"]["supported_instances"]),
        cpu_info=json.dumps({"arch": "x86_64"}),
        metrics="[]",
        host_ip="127.0.0.1",
        current_workload=0,
        mapped=1,
        deleted=0,
    )
    instances = (
        {
            "uuid": instance["uuid"],
            "host": h["name"],
            "node": h["name"],
            "compute_id": id_,
            "availability_zone": h["zone"],
            "vcpus": sum(fleet["flavors"][instance["flavor"]].get(c, 0) for c in ("VCPU", "PCPU")),
            "memory_mb": fleet["flavors"][instance["flavor"]]["MEMORY_MB"],
            "root_gb": fleet["flavors"][instance["flavor"]]["DISK_GB"],
        }
        for id_, h in hosts
        for instance in h["instances"]
    )
    _insert(
        db,
        "instances",
        instances,
        project_id=fleet["project_id"],
        user_id=fleet["user_id"],
        vm_state="active",
        power_state=1,
        ephemeral_gb=0,
        hidden=0,
        deleted=0,
    )


def load_placement(db: sa.Connection, fleet: Json) -> None:
    classes, traits = _ids_by_name(db, "resource_classes"), _ids_by_name(db, "traits")
    hosts = list(enumerate(fleet["hosts"], 1))
    providers = (
        {"id": id_, "root_provider_id": id_, "uuid": h["uuid"], "name": h["name"]}
        for id_, h in hosts
    )
    _insert(db, "resource_providers", providers, generation=1)
    inventories = (
        {
            "resource_provider_id": id_,
            "resource_class_id": classes[name],
            "max_unit": inv["total"],
            **inv,
        }
        for id_, h in hosts
        for name, inv in h["inventories"].items()
    )
    _insert(db, "inventories", inventories, min_unit=1, step_size=1)
    _load_children(db, hosts, classes)
    provider_traits = (
        {"resource_provider_id": id_, "trait_id": traits[name]}
        for id_, h in hosts
        for name in h["traits"]
    )
    _insert(db, "resource_provider_traits", provider_traits)

    provider_ids = {h["name"]: id_ for id_, h in hosts}
    for id_, agg in enumerate(fleet["aggregates"], 1):
        _insert(db, "placement_aggregates", [{"id": id_, "uuid": agg["uuid"]}])
        members = ({"resource_provider_id": provider_ids[name]} for name in agg["hosts"])
        _insert(db, "resource_provider_aggregates", members, aggregate_id=id_)

    _insert(db, "projects", [{"id": 1, "external_id": fleet["project_id"]}])
    _insert(db, "users", [{"id": 1, "external_id": fleet["user_id"]}])
    instances = [(id_, instance) for id_, h in hosts for instance in h["instances"]]
    consumers = ({"uuid": instance["uuid"]} for _, instance in instances)
    _insert(db, "consumers", consumers, project_id=1, user_id=1, generation=1)
    allocations = (
        {
            "resource_provider_id": id_,
            "consumer_id": instance["uuid"],
            "resource_class_id": classes[name],
            "used": amount,
        }
        for id_, instance in instances
        for name, amount in fleet["flavors"][instance["flavor"]].items()
    )
    _insert(db, "allocations", allocations)


def _load_children(
    db: sa.Connection, hosts: list[tuple[int, Json]], classes: dict[str, int]
) -> None:
    below = [(root, host, child) for root, host in hosts for child in host.get("children", ())]
    providers, inventories = [], []
    for id_, (root, host, child) in enumerate(below, len(hosts) + 1):
        place = {"root_provider_id": root, "parent_provider_id": root}
        providers.append(
            {"id": id_, "uuid": child["uuid"], "name": f"{host['name']}_{child['name']}", **place}
        )
        inventories += [
            {
                "resource_provider_id": id_,
                "resource_class_id": classes[name],
                "total": n,
                "max_unit": n,
            }
            for name, n in child["inventories"].items()
        ]
    _insert(db, "resource_providers", providers, generation=1)
    _insert(db, "inventories", inventories, reserved=0, allocation_ratio=1, min_unit=1, step_size=1)


@contextlib.contextmanager
def _loading(url: str) -> Iterator[sa.Connection]:
    with sa.create_engine(url, poolclass=sa.NullPool).begin() as db:
        yield db
        # Fresh statistics give stock the query plans of a settled database.
        db.execute(sa.text("ANALYZE TABLE " + ", ".join(sa.inspect(db).get_table_names())))


def main(fleet_file: str, bus: str, api: str, cell0: str, cell1: str, placement: str) -> None:
    objects.register_all()
    fleet = json.loads(Path(fleet_file).read_text())
    with _loading(api) as db:
        load_api(db, fleet, cell0, cell1, bus)
    with _loading(cell1) as db:
        load_cell(db, fleet)
    with _loading(placement) as db:
        load_placement(db, fleet)


if __name__ == "__main__":
    main(*sys.argv[1:])
