"""The client of Nova's scheduler API."""

from collections.abc import Sequence
from types import MappingProxyType

from ..objects import RequestSpec, Selection, load
from ..objects.legacy import selection_from_legacy, spec_to_legacy
from ..objects.primitives import Json
from ..settings import Settings
from .client import RpcClient
from .context import Context
from .transport.base import Transport
from .versions import resolve_cap

_SINCE_QUEENS = """
    queens rocky stein train ussuri victoria wallaby xena yoga zed antelope bobcat caracal
    dalmatian epoxy flamingo gazpacho hibiscus
"""


class SchedulerAPI:
    """Calls a scheduler, whether it is kilonova's or Nova's.

    It sends the highest version that ``version_cap``, a number or a release name, allows.
    """

    TOPIC = "scheduler"
    VERSIONS = MappingProxyType(
        {
            "4.0": "`select_destinations(request_spec, filter_properties)`, which returns dicts",
            "4.1": "The fanouts `update_aggregates` and `delete_aggregate`",
            "4.2": "The fanouts `update_instance_info`, `delete_instance_info` and"
            " `sync_instance_info`",
            "4.3": "`select_destinations(spec_obj)` takes a RequestSpec",
            "4.4": "`instance_uuids`, for which the scheduler claims",
            "4.5": "`return_objects` and `return_alternates`, for lists of Selections",
        }
    )
    ALIASES = MappingProxyType(
        dict.fromkeys(("kilo", "liberty"), "4.2")
        | dict.fromkeys(("mitaka", "newton", "ocata"), "4.3")
        | {"pike": "4.4"}
        | dict.fromkeys(_SINCE_QUEENS.split(), "4.5")
    )

    def __init__(
        self, transport: Transport, settings: Settings, version_cap: str | None = None
    ) -> None:
        self._client = RpcClient(
            transport, topic=self.TOPIC, timeout=settings.default.rpc_response_timeout
        )
        self._long_timeout = settings.default.long_rpc_timeout
        self.version_cap = version_cap

    @property
    def version_cap(self) -> str | None:
        return self._client.version_cap

    @version_cap.setter
    def version_cap(self, cap: str | None) -> None:
        self._client.version_cap = resolve_cap(cap, self.ALIASES)

    async def select_destinations(
        self, context: Context, spec: RequestSpec | Json, instance_uuids: Sequence[str] | None
    ) -> list[list[Selection]]:
        """Return, for each instance, its chosen host and then (from 4.5) the alternates.

        Pass ``spec`` as a primitive if you have one: serialising it is the most costly step.
        """
        reply = await self.select_as_primitives(context, spec, instance_uuids)
        return [[load(choice, expected=Selection) for choice in choices] for choices in reply]

    async def select_as_primitives(
        self, context: Context, spec: RequestSpec | Json, instance_uuids: Sequence[str] | None
    ) -> list[list[Json]]:
        """Call ``select_destinations``, and leave its Selections unchecked and unloaded."""
        version, args = self._selection_request(spec, instance_uuids)
        reply = await self._client.call(
            context,
            "select_destinations",
            args,
            version=version,
            timeout=self._long_timeout,
            monitor_timeout=self._client.timeout,
        )
        if version != "4.5":
            return [[selection_from_legacy(host).obj_to_primitive()] for host in reply]
        return list(reply)

    async def update_aggregates(self, context: Context, aggregates: Sequence[object]) -> None:
        await self._fanout(context, "update_aggregates", "4.1", aggregates=list(aggregates))

    async def delete_aggregate(self, context: Context, aggregate: object) -> None:
        await self._fanout(context, "delete_aggregate", "4.1", aggregate=aggregate)

    async def update_instance_info(self, context: Context, host: str, instances: object) -> None:
        await self._fanout(
            context, "update_instance_info", "4.2", host_name=host, instance_info=instances
        )

    async def delete_instance_info(self, context: Context, host: str, instance_uuid: str) -> None:
        await self._fanout(
            context, "delete_instance_info", "4.2", host_name=host, instance_uuid=instance_uuid
        )

    async def sync_instance_info(self, context: Context, host: str, uuids: Sequence[str]) -> None:
        await self._fanout(
            context, "sync_instance_info", "4.2", host_name=host, instance_uuids=list(uuids)
        )

    def _selection_request(
        self, spec: RequestSpec | Json, uuids: Sequence[str] | None
    ) -> tuple[str, Json]:
        """Return the highest version that the cap allows, and the arguments in its form."""
        can_send = self._client.can_send_version
        args: Json = {"spec_obj": spec, "instance_uuids": uuids}
        if can_send("4.5"):
            return "4.5", args | {"return_objects": True, "return_alternates": True}
        if can_send("4.4"):
            return "4.4", args

        spec = load(spec, expected=RequestSpec) if isinstance(spec, dict) else spec.obj_clone()
        if uuids:
            spec.num_instances = len(uuids)  # the only way in which these versions can say it
        if can_send("4.3"):
            return "4.3", {"spec_obj": spec}
        request_spec, filter_properties = spec_to_legacy(spec)
        return "4.0", {"request_spec": request_spec, "filter_properties": filter_properties}

    async def _fanout(self, context: Context, method: str, version: str, **args: object) -> None:
        await self._client.cast(context, method, args, version=version, fanout=True)
