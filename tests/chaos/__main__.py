"""``python -m tests.chaos`` makes a long run on each database, and prints its figures."""

import argparse
import asyncio
import json
import logging
import shutil
import signal
import sys
import tempfile
from pathlib import Path

from kilonova.testing import MariaDB, PostgreSQL, RabbitMQ, RabbitMQCluster, Services

from .cluster import Cluster
from .run import run_chaos

DATABASES = {"postgresql": PostgreSQL, "mariadb": MariaDB}


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos")
    parser.add_argument("--operations", type=int, default=5000, help="on each database")
    parser.add_argument("--faults", type=int, default=100, help="on each database")
    parser.add_argument("--database", choices=DATABASES, help="the default is one after the other")
    parser.add_argument("--agents", type=int, default=4)
    parser.add_argument(
        "--quorum", action="store_true", help="use three RabbitMQ nodes, and kill them in turn"
    )
    parser.add_argument("--seed", type=int, default=1, help="it fixes the faults, not their timing")
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped
    logging.disable()  # our own client meets every outage

    with RabbitMQCluster() if arguments.quorum else RabbitMQ() as broker:
        for name in [arguments.database] if arguments.database else DATABASES:
            folder = Path(tempfile.mkdtemp(prefix="kilonova-chaos-"))
            print(f"Running on {name}. The logs are in {folder}, and stay if it fails.", flush=True)
            with DATABASES[name]() as database, Services(folder) as services:
                cluster = Cluster(services, broker, database, arguments.agents)
                cluster.start()
                sizes = arguments.operations, arguments.faults
                figures = asyncio.run(run_chaos(cluster, *sizes, arguments.seed))
            print(json.dumps(figures, indent=2), flush=True)
            if figures["problems"]:
                return 1
            shutil.rmtree(folder)
    return 0


sys.exit(main())
