"""Every option, by section. Names and defaults are Nova's wherever Nova has the option."""

import socket
from pathlib import Path
from typing import Annotated, Literal, cast

from pydantic import AfterValidator, BeforeValidator, Field, PrivateAttr
from pydantic.fields import FieldInfo

from .parsing.ini import IniEntry
from .sections.api import ApiSettings
from .sections.base import CommaList, Count, PositiveSeconds, RepeatedList, Seconds, Section
from .sections.bridge import ApiDatabaseSettings, BridgeSettings, OwnDatabaseSettings
from .sections.conductor import ConductorSettings
from .sections.fake import FakeSettings
from .sections.ironic import IronicSettings
from .sections.keystone import KeystoneSettings
from .sections.libvirt import LibvirtSettings
from .sections.monitoring import MonitoringSettings
from .sections.neutron import NeutronSettings
from .sections.oslo import MiddlewareSettings, PolicySettings
from .sections.quota import QuotaSettings
from .sections.rabbit import RabbitSettings
from .sections.scheduling import (
    ComputeSettings,
    FilterSchedulerSettings,
    MetricsSettings,
    PciSettings,
    SchedulerSettings,
    WorkaroundsSettings,
)
from .urls import check_database_url, check_transport_url


def _lower(value: object) -> object:
    return value.lower() if isinstance(value, str) else value


def _one_word(value: str) -> str:
    if len(value.split()) != 1 or not value.isprintable():
        raise ValueError("must be one word")
    return value


def _expand_home(path: Path) -> Path:
    return path.expanduser() if path.parts[:1] == ("~",) else path


Folder = Annotated[Path, AfterValidator(_expand_home)]
Word = Annotated[str, Field(max_length=255), AfterValidator(_one_word)]
Zone = Annotated[str, Field(min_length=1, max_length=255)]
Ratio = Annotated[float, Field(ge=0, le=1e6)]
# Nova reads a ratio of 0 as "not set", and an interval of 0 as "the usual one".
ForcedRatio = Annotated[Ratio | None, AfterValidator(lambda ratio: ratio or None)]
Interval = Annotated[float, AfterValidator(lambda seconds: seconds or 60.0)]
TransportUrl = Annotated[str, AfterValidator(check_transport_url)]
DatabaseUrl = Annotated[str, AfterValidator(check_database_url)]
NotificationFormat = Annotated[Literal["unversioned", "versioned", "both"], BeforeValidator(_lower)]


class DefaultSettings(Section):
    """What every service shares, and how an agent reports its host."""

    host: Word = Field(
        default_factory=socket.gethostname,
        description="The name that this service goes by. The default is the machine's name.",
    )
    transport_url: TransportUrl = Field(
        default="memory://",
        repr=False,
        description="The bus: `rabbit://USER:PASSWORD@HOST:PORT/VHOST`, with commas between "
        "several hosts, or `memory://` for services in one process.",
    )
    control_exchange: Word = Field(default="nova", description="The exchange that carries RPC.")
    rpc_response_timeout: PositiveSeconds = Field(
        default=60.0, description="Seconds that a call waits for a reply, or for a sign of life."
    )
    long_rpc_timeout: PositiveSeconds = Field(
        default=1800.0, description="Seconds that a long call may take in all."
    )
    service_down_time: PositiveSeconds = Field(
        default=60.0, description="Seconds without a heartbeat after which a host is down."
    )
    report_interval: PositiveSeconds = Field(
        default=10.0, description="Seconds between an agent's heartbeats."
    )
    update_resources_interval: Interval = Field(
        default=60.0,
        description="Seconds between an agent's reports of its resources. "
        "0 means 60, and a negative number turns the periodic report off.",
    )
    state_path: Folder = Field(
        default=Path("kilonova-state"), description="The folder for what a service keeps on disk."
    )
    debug: bool = Field(default=False, description="Log in detail.")
    use_json: bool = Field(default=False, description="Log each record as one line of JSON.")
    compute_driver: Word | None = Field(
        default=None, description="The agent's driver, such as `fake.FakeDriver`."
    )
    cpu_allocation_ratio: ForcedRatio = Field(
        default=None, description="The ratio of `VCPU`, whatever is stored. 0 is the same as unset."
    )
    ram_allocation_ratio: ForcedRatio = Field(default=None, description="The same for `MEMORY_MB`.")
    disk_allocation_ratio: ForcedRatio = Field(default=None, description="The same for `DISK_GB`.")
    initial_cpu_allocation_ratio: Ratio = Field(
        default=4.0, description="The ratio of `VCPU` that a new host starts with."
    )
    initial_ram_allocation_ratio: Ratio = Field(
        default=1.0, description="The same for `MEMORY_MB`."
    )
    initial_disk_allocation_ratio: Ratio = Field(default=1.0, description="The same for `DISK_GB`.")
    reserved_host_cpus: Count = Field(default=0, description="CPUs that the host keeps for itself.")
    reserved_host_memory_mb: Count = Field(default=512, description="Memory that it keeps, in MiB.")
    reserved_host_disk_mb: Count = Field(default=0, description="Disk that it keeps, in MiB.")
    default_availability_zone: Zone = Field(
        default="nova", description="The zone of a host that no aggregate puts in one."
    )
    default_schedule_zone: Zone | None = Field(
        default=None,
        description="The zone of a server that asks for none. Unset, any zone will do.",
    )
    allow_resize_to_same_host: bool = Field(
        default=False, description="A resize may leave the server on the host that it is on."
    )
    enable_new_services: bool = Field(
        default=True,
        description="If false, a new agent's host starts disabled. As in Nova, conductors read it.",
    )
    my_ip: Word = Field(default="127.0.0.1", description="The address that an agent reports.")
    graceful_shutdown_timeout: Seconds = Field(
        default=180.0, description="Seconds that a stopping service gives its work. 0 is no limit."
    )


class DatabaseSettings(Section):
    """The database that holds hosts, servers and allocations."""

    connection: DatabaseUrl | None = Field(
        default=None,
        repr=False,
        description="The database, as `postgresql://`, `mysql+pymysql://` or `sqlite:///`. "
        "Unset, it is SQLite under `state_path`.",
    )
    max_pool_size: Count = Field(
        default=5, description="Connections that one process keeps open. 0 is no limit."
    )


class UpgradeLevelsSettings(Section):
    """The newest RPC version to send: a number, a release name, or `auto`, the same as unset."""

    scheduler: Word | None = Field(default=None, description="The cap on calls to schedulers.")
    conductor: Word | None = Field(default=None, description="The cap on calls to conductors.")
    compute: Word | None = Field(default=None, description="The cap on calls to agents.")


class MessagingNotificationsSettings(Section):
    """Where notifications go."""

    driver: RepeatedList = Field(
        default=(), description="How they are sent, such as `messagingv2`. With none, they are not."
    )
    topics: CommaList = Field(
        default=("notifications",), description="The topics of unversioned ones."
    )
    transport_url: str | None = Field(
        default=None,
        repr=False,
        description="If this is another broker or virtual host than that of RPC, none are sent.",
    )


class NotificationsSettings(Section):
    """Which notifications are sent."""

    notification_format: NotificationFormat = Field(
        default="unversioned", description="`unversioned`, `versioned` or `both`."
    )
    versioned_notifications_topics: CommaList = Field(
        default=("versioned_notifications",), description="The topics of versioned ones."
    )


class Settings(Section):
    """The whole configuration. ``Settings()`` is a cloud in one process, which needs no server."""

    default: DefaultSettings = Field(default_factory=DefaultSettings)
    database: DatabaseSettings = Field(default_factory=DatabaseSettings)
    kilonova_database: OwnDatabaseSettings = Field(default_factory=OwnDatabaseSettings)
    api_database: ApiDatabaseSettings = Field(default_factory=ApiDatabaseSettings)
    bridge: BridgeSettings = Field(default_factory=BridgeSettings)
    scheduler: SchedulerSettings = Field(default_factory=SchedulerSettings)
    filter_scheduler: FilterSchedulerSettings = Field(default_factory=FilterSchedulerSettings)
    metrics: MetricsSettings = Field(default_factory=MetricsSettings)
    neutron: NeutronSettings = Field(default_factory=NeutronSettings)
    pci: PciSettings = Field(default_factory=PciSettings)
    compute: ComputeSettings = Field(default_factory=ComputeSettings)
    workarounds: WorkaroundsSettings = Field(default_factory=WorkaroundsSettings)
    conductor: ConductorSettings = Field(default_factory=ConductorSettings)
    quota: QuotaSettings = Field(default_factory=QuotaSettings)
    upgrade_levels: UpgradeLevelsSettings = Field(default_factory=UpgradeLevelsSettings)
    oslo_messaging_rabbit: RabbitSettings = Field(default_factory=RabbitSettings)
    oslo_messaging_notifications: MessagingNotificationsSettings = Field(
        default_factory=MessagingNotificationsSettings
    )
    notifications: NotificationsSettings = Field(default_factory=NotificationsSettings)
    kilonova_api: ApiSettings = Field(default_factory=ApiSettings)
    keystone_authtoken: KeystoneSettings = Field(default_factory=KeystoneSettings)
    oslo_middleware: MiddlewareSettings = Field(default_factory=MiddlewareSettings)
    oslo_policy: PolicySettings = Field(default_factory=PolicySettings)
    monitoring: MonitoringSettings = Field(default_factory=MonitoringSettings)
    libvirt: LibvirtSettings = Field(default_factory=LibvirtSettings)
    ironic: IronicSettings = Field(default_factory=IronicSettings)
    fake: FakeSettings = Field(default_factory=FakeSettings)

    _origins: dict[tuple[str, str], str] = PrivateAttr(default_factory=dict)
    _unused: tuple[IniEntry, ...] = PrivateAttr(default=())  # what files set besides our options

    def origin(self, section: str, option: str) -> str | None:
        """Say where a file set the option, as in "nova.conf, line 12". ``None`` if none did."""
        return self._origins.get((section.lower(), option))

    def file_of(self, section: str, option: str) -> Path | None:
        """Return the file that set the option, or ``None`` if none did."""
        origin = self.origin(section, option)
        return Path(origin.rpartition(", line ")[0]) if origin else None


def sections() -> dict[str, type[Section]]:
    """Return the model of each section, by its name in lower case."""
    fields = Settings.model_fields.items()
    return {name: cast(type[Section], field.annotation) for name, field in fields}


def field_of(section: str, option: str) -> FieldInfo | None:
    """Return the definition of an option, or ``None`` if kilonova has no such option."""
    found = Settings.model_fields.get(section)
    return cast(type[Section], found.annotation).model_fields.get(option) if found else None


def heading(section: str) -> str:
    """Return a section's name as a file has it."""
    return "[DEFAULT]" if section == "default" else f"[{section}]"
