"""The options of Nova's that would change what a running service does, and that kilonova lacks.

An option that is not here belongs to work that no service of ours does, such as consoles or
volumes, or tunes a mechanism that ours do not have, such as a pool of threads.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass
from importlib.metadata import entry_points

from .options import Settings
from .parsing.ini import IniEntry

# At these values an option asks for nothing, or turns off what kilonova lacks anyway.
_OFF = r"|<none>|none|false|no|off|0|0\.0|-[0-9]+"
_EVERY = "api bridge compute conductor scheduler"


@dataclass(frozen=True)
class _Lacked:
    """Some options of one section, and the services whose behaviour they would change."""

    services: str
    section: str
    options: str  # regular expressions, with white space between them
    harmless: str = _OFF  # a regular expression for the values that change nothing

    def covers(self, entry: IniEntry) -> bool:
        return entry.section == self.section and any(
            re.fullmatch(pattern, entry.option) for pattern in self.options.split()
        )


# The first row that covers an option counts.
_LACKED = (
    _Lacked(
        _EVERY,
        "default",
        """config_dir config_source log_config_append log_dir log_file publish_errors use_journal
        use_syslog rpc_ping_enabled rabbit_(host|hosts|port|userid|password|virtual_host)
        amqp_durable_queues sql_connection""",
    ),
    _Lacked(_EVERY, "default", "servicegroup_driver", "|db"),
    _Lacked(_EVERY, "default", "periodic_enable", "|true|yes|on|1"),
    _Lacked(_EVERY, "database", "connection_parameters mysql_sql_mode", "|<none>|traditional"),
    _Lacked(_EVERY, "oslo_messaging_rabbit", "rabbit_login_method", "|amqplain|plain"),
    _Lacked(
        _EVERY,
        "oslo_messaging_rabbit",
        """rabbit_(host|hosts|port|userid|password|virtual_host|durable_queues)
        (kombu_)?ssl_version ssl_enforce_fips_mode tls_m..imum_version""",
    ),
    _Lacked("scheduler", "scheduler", "driver", "|filter_scheduler"),
    _Lacked(
        "scheduler",
        "scheduler",
        """host_manager max_placement_results periodic_task_interval workers
        query_placement_for_availability_zone""",
        ".*",
    ),
    _Lacked(
        "scheduler",
        "filter_scheduler",
        """available_filters shuffle_best_same_weighed_hosts track_instance_changes""",
        ".*",
    ),
    _Lacked("scheduler", "scheduler", r"\w+"),
    _Lacked("scheduler", "filter_scheduler", r"\w+"),
    _Lacked(
        "scheduler",
        "default",
        """scheduler_(default_filters|driver|host_subset_size|max_attempts|weight_classes)
        (ram|disk)_weight_multiplier""",
    ),
    _Lacked("conductor", "default", "instance_build_timeout resize_confirm_window", ""),
    _Lacked(
        "conductor",
        "default",
        """migrate_max_retries reclaim_instance_interval notify_on_state_change
        instance_usage_audit shelved_offload_time""",
    ),
    _Lacked("conductor", "notifications", "notify_on_state_change"),
    _Lacked("conductor", "quota", "driver", r"|nova\.quota\.DbQuotaDriver"),
    _Lacked("conductor", "quota", "recheck_quota", ".*"),  # racing requests never pass a quota
    _Lacked("conductor", "quota", r"\w+"),
    _Lacked("conductor", "default", r"quota_\w+ osapi_compute_unique_server_name_scope"),
    _Lacked("api", "default", "auth_strategy", "|keystone"),
    _Lacked("api", "api", "auth_strategy", "|keystone"),
    _Lacked("api", "api", "max_limit", ""),
    _Lacked("api", "api", "compute_link_prefix glance_link_prefix"),
    _Lacked("api", "cors", "allowed_origin"),
    _Lacked("api", "oslo_middleware", "http_basic_auth_user_file"),
    _Lacked("api", "oslo_policy", "policy_default_rule", "|default"),
    _Lacked("api", "wsgi", r"ssl_\w+ secure_proxy_ssl_header"),
    _Lacked("api", "ssl", r"\w+"),
    _Lacked(
        "api",
        "keystone_authtoken",
        r"""admin_(password|tenant_name|token|user) application_credential_name auth_host
        (default_)?domain_(id|name) delay_auth_decision identity_uri oauth2_\w+ trust_id""",
    ),
    _Lacked("compute", "default", "running_deleted_instance_action", "|reap"),
    _Lacked(
        "compute",
        "default",
        """compute_monitors default_ephemeral_format force_config_drive instance_name_template
        instances_path max_concurrent_(builds|live_migrations) pci_passthrough_whitelist
        preallocate_images reserved_huge_pages resume_guests_state_on_host_boot shutdown_timeout
        vcpu_pin_set""",
    ),
    _Lacked(
        "compute",
        "compute",
        """consecutive_build_service_disable_threshold cpu_(dedicated|shared)_set
        image_type_exclude_list provider_config_location""",
    ),
    _Lacked("compute", "pci", r"\w+"),
    _Lacked("compute", "devices", r"\w+"),
    _Lacked("compute", "libvirt", r"\w+"),
    _Lacked(
        "compute",
        "ironic",
        r"""api_endpoint auth_section (default_)?domain_(id|name) endpoint peer_list
        service_(name|type) tls_\w+ token trust_id""",
    ),
    _Lacked("compute", "workarounds", "skip_reserve_in_use_ironic_nodes"),
)


# Filters that Nova no longer has, and the job of each that kilonova does for every request.
_RETIRED_FILTERS = {
    "AvailabilityZoneFilter": "keeps a server in the zone that it asks for",
    "CoreFilter": "checks that a host has the CPUs",
    "DiskFilter": "checks that a host has the disk",
    "RamFilter": "checks that a host has the memory",
    "RetryFilter": "leaves out the hosts that a build has tried",
}


def retired_filters(settings: Settings) -> dict[str, str]:
    """Return the entries of ``enabled_filters`` that are not needed, each with a note."""
    notes = {}
    for path in settings.filter_scheduler.enabled_filters:
        module, _, name = path.rpartition(".")
        is_novas = not module or module.startswith("nova.scheduler.")
        if name in _RETIRED_FILTERS and is_novas and not _is_a_plugin(name):
            notes[path] = f"Nova has retired {name}. kilonova always {_RETIRED_FILTERS[name]}."
    return notes


def _is_a_plugin(name: str) -> bool:
    return name in entry_points(group="kilonova.filters").names


def unobeyed(settings: Settings, services: Collection[str]) -> list[IniEntry]:
    """Return what the files set that would change one of these services, if we had the option."""
    # Beside Nova, [database] is about Nova's database, and not ours.
    ours = settings.kilonova_database.connection is None and not settings.api_database.connection
    found = []
    for entry in settings._unused:
        row = next((row for row in _LACKED if row.covers(entry)), None)
        if row is None or (entry.section == "database" and not ours):
            continue
        is_harmless = re.fullmatch(f"<none>|{row.harmless}", entry.value, re.IGNORECASE | re.DOTALL)
        if not is_harmless and not set(row.services.split()).isdisjoint(services):
            found.append(entry)
    return found
