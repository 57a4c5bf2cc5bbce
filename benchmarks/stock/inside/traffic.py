"""Writes to a cell what its computes would, at Nova's default rates. Argument: CELL_URL.

Each tick's rows go in one statement, so the cost of Nova's own commits is left out.
"""

import itertools
import json
import sys
import time

import sqlalchemy as sa
from nova import objects

REPORT_INTERVAL, UPDATE_RESOURCES_INTERVAL = 10, 60
TICKS_A_SECOND = 10

HEARTBEAT = sa.text(
    "UPDATE services SET report_count = report_count + 1, last_seen_up = UTC_TIMESTAMP(),"
    " updated_at = UTC_TIMESTAMP() WHERE id > :after AND id <= :last"
)
# Every report changes what the bridge reads, and one in five changes what scheduling does.
RESOURCES = sa.text(
    "UPDATE compute_nodes SET updated_at = UTC_TIMESTAMP(), stats = JSON_SET(stats,"
    " '$.uptime', CONCAT('up ', :tick),"
    " '$.io_workload', IF(id % 5, '0', IF(JSON_VALUE(stats, '$.io_workload') = '0', '1', '0')))"
    " WHERE id > :after AND id <= :last"
)


def _numa_cell(number: int) -> object:
    cpus = range(32 * number, 32 * number + 32)
    pages = [
        objects.NUMAPagesTopology(size_kb=size, total=total, used=0, reserved=0)
        for size, total in ((4, 2**25), (2048, 0), (1048576, 0))
    ]
    return objects.NUMACell(
        id=number,
        socket=number,
        cpuset=set(cpus),
        pcpuset=set(),
        pinned_cpus=set(),
        siblings=[{cpu, cpu + 1} for cpu in cpus[::2]],
        memory=131072,
        cpu_usage=0,
        memory_usage=0,
        mempages=pages,
    )


def _fill_as_libvirt_would(db: sa.Connection) -> None:
    """These two columns are most of a real row's size."""
    cpu_info = {"arch": "x86_64", "features": [f"feature{n}" for n in range(120)]}
    topology = objects.NUMATopology(cells=[_numa_cell(0), _numa_cell(1)])
    db.execute(
        sa.text(
            "UPDATE compute_nodes SET cpu_info = :cpu_info,"
            " numa_topology = IFNULL(numa_topology, :topology)"
        ),
        {"cpu_info": json.dumps(cpu_info), "topology": json.dumps(topology.obj_to_primitive())},
    )
    db.execute(sa.text("UPDATE services SET last_seen_up = UTC_TIMESTAMP()"))


def main(url: str) -> None:
    objects.register_all()
    with sa.create_engine(url, isolation_level="AUTOCOMMIT").connect() as db:
        _fill_as_libvirt_would(db)
        hosts = db.scalar(sa.text("SELECT MAX(id) FROM services"))
        print("ready", flush=True)
        began = time.monotonic()
        for tick in itertools.count():
            for update, seconds in (
                (HEARTBEAT, REPORT_INTERVAL),
                (RESOURCES, UPDATE_RESOURCES_INTERVAL),
            ):
                ticks = seconds * TICKS_A_SECOND
                after, last = (hosts * (tick % ticks + n) // ticks for n in (0, 1))
                db.execute(update, {"after": after, "last": last, "tick": tick})
            if (spare := began + (tick + 1) / TICKS_A_SECOND - time.monotonic()) < -REPORT_INTERVAL:
                sys.exit("The database cannot keep up with Nova's rates.")
            time.sleep(max(spare, 0))


if __name__ == "__main__":
    main(*sys.argv[1:])
