"""Nova's own client of the scheduler."""

from typing import Any

from nova import config, objects
from nova.scheduler import rpcapi


def scheduler_api(config_file: str) -> Any:
    objects.register_all()
    config.parse_args(["benchmark"], default_config_files=[config_file], configure_db=False)
    return rpcapi.SchedulerAPI()
