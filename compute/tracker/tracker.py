"""The resource tracker: lets the driver edit the stored trees, and pushes the differences."""

import copy
import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ...concurrency import SharedRun
from ...objects.errors import InvalidProvider, KilonovaError, Unavailable
from ...providers import Provider
from ...providers.tree import EditRefusal, TreeEdit
from ...rpc import Context
from ...rpc.hosts import HostsAPI
from ..driver import ComputeDriver
from ..driver_calls import DriverCalls
from . import reshape
from .inventories import IgnoredSettings
from .nodes import NodeDraft, StoredProviders
from .numa import NumaTracker
from .provider_config import ProviderConfig
from .push import ReportClient

LOG = logging.getLogger(__name__)

_MAX_STALE_TRIES = 5

Failures = dict[str, Exception]


class ResourceTracker:
    """Reports the provider tree of each of a host's nodes to the conductor."""

    def __init__(
        self,
        driver: ComputeDriver,
        conductor: HostsAPI,
        host_uuid: str,
        host_name: str,
        ignored: IgnoredSettings | None = None,
        additions: ProviderConfig | None = None,
        *,
        is_plain: bool = False,
    ) -> None:
        self.problems: Mapping[str, str] = {}  # by node: why its last report was not stored
        self.numa = NumaTracker(driver, conductor, host_uuid, is_plain=is_plain)
        self._additions = additions or ProviderConfig()
        self._trees: dict[str, list[Provider]] = {}  # by node, as they were last described
        self._driver = driver
        self._calls = DriverCalls(driver)
        self._conductor = conductor
        self._client = ReportClient(conductor, host_uuid)
        self._host = host_uuid, host_name
        self._ignored = ignored or IgnoredSettings(driver.settings)
        # By node, the names and UUIDs of the sharing providers that its driver made. The driver
        # is shown them from then on, even with no aggregate in common.
        self._sharing_keys: defaultdict[str, set[str]] = defaultdict(set)
        self._reports = SharedRun()

    async def report(self, context: Context) -> None:
        """Bring the store in line with the machine. If they agree, nothing is sent.

        A node that fails is logged, and the rest go on. Callers that wait share the next report.
        """
        await self._reports.run(lambda: self._report(context))

    async def check_reported(self, context: Context, consumers: set[str]) -> None:
        """Raise if one of these consumers has a claim on a node whose last report failed."""
        if not (consumers and (problems := self.problems)):
            return
        providers = await self._client.providers(context, ())
        for root in providers:
            if root.parent_uuid is None and root.name in problems:
                tree = [p.uuid for p in providers if p.root_uuid == root.uuid]
                # Conductor RPC 1.0 does not say whose the claims are, so any may be theirs.
                if not self._conductor.can_reshape or not consumers.isdisjoint(
                    await self._client.allocations(context, tree)
                ):
                    raise InvalidProvider(f'"{root.name}" was not reported. {problems[root.name]}')

    async def _report(self, context: Context) -> None:
        listed = await self._list_nodes()
        failures: Failures = {}
        self._trees = {}
        stale: set[str] | None = None
        stale_tries = 0
        while stale is None or stale:
            if stale_tries == _MAX_STALE_TRIES:
                raise Unavailable(f'"{min(stale or ())}" keeps changing while it is reported.')
            refusals = await self._report_once(context, listed, stale, failures)
            failures |= {r.node: InvalidProvider(r.reason) for r in refusals if not r.stale}
            # Someone else's edit has to survive, so stale nodes start again from what is stored.
            before, stale = stale, {refusal.node for refusal in refusals if refusal.stale}
            stale_tries += stale == before
        self._log(failures)
        described, self._trees = self._trees, {}
        await self.numa.report(context, {n: t for n, t in described.items() if n not in failures})

    async def _list_nodes(self) -> list[str]:
        listed = await self._calls.ask("list its nodes", self._driver.get_available_nodes)
        is_list = isinstance(listed, Collection) and not isinstance(listed, str)
        if not is_list or not all(isinstance(name, str) for name in listed):
            raise InvalidProvider("The driver's get_available_nodes must return a list of names.")
        return list(listed)

    async def _report_once(
        self, context: Context, listed: Sequence[str], only: set[str] | None, failures: Failures
    ) -> list[EditRefusal]:
        """Describe and push every node, or ``only`` some. Add the driver's errors to failures."""
        named = set[str]().union(*self._sharing_keys.values())
        providers = await self._client.providers(context, named)
        stored = StoredProviders(*self._host, providers)
        nodes = stored.match(listed)
        # Removals go first, as they may free a name.
        edits = [edit for edit in stored.removals(nodes) if only is None or edit.node in only]

        def draft(node: str) -> NodeDraft:
            sharing = self._sharing_keys.get(node, ())
            return stored.draft(node, nodes[node], self._driver.capabilities, sharing)

        reshaping: list[NodeDraft] = []
        for node in nodes:
            try:
                try:
                    if only is None or node in only:
                        edits.append(await self._describe(draft(node)))
                except reshape.ReshapeNeeded:
                    self._client.check_can_reshape()
                    reshaping.append(draft(node))  # the first draft may be half edited
            except Exception as error:
                failures[node] = error
        edits += await self._reshape(context, reshaping, failures)
        await self._push_details(context, providers)  # first, so that no node is used without them
        return await self._client.push(context, [edit for edit in edits if edit.changes_anything])

    async def _push_details(self, context: Context, stored: Sequence[Provider]) -> None:
        by_name = getattr(self._driver, "node_details", {})
        details = {tree[0].root_uuid: by_name[n] for n, tree in self._trees.items() if n in by_name}
        await self._client.push_details(context, details, {provider.uuid for provider in stored})

    async def _describe(self, draft: NodeDraft, *allocations: dict[str, Any]) -> TreeEdit:
        """Have the driver edit a draft, and return the differences from what is stored."""
        update: Callable[..., Any] = self._driver.update_provider_tree
        with self._additions.applied(draft.tree, draft.root_uuid):
            await self._calls.ask(
                f'describe "{draft.node}"', update, draft.tree, draft.node, *allocations
            )
        edit = draft.edit()
        for provider in edit.changed:
            if provider.root_uuid != draft.root_uuid and provider.uuid not in draft.stored:
                self._sharing_keys[draft.node] |= _keys_of(provider, self._sharing_keys[draft.node])
        self._trees[draft.node] = draft.own()
        self._ignored.check(self._trees[draft.node], draft.stored)
        return edit

    async def _reshape(
        self, context: Context, drafts: Sequence[NodeDraft], failures: Failures
    ) -> list[TreeEdit]:
        """Describe each node again, this time with its allocations for the driver to move."""
        nodes = {provider.uuid: draft.node for draft in drafts for provider in draft.own()}
        by_node: defaultdict[str, dict[str, Any]] = defaultdict(dict)
        for consumer, record in (await self._client.allocations(context, list(nodes))).items():
            for uuid in record["allocations"]:
                if uuid in nodes:
                    by_node[nodes[uuid]][consumer] = copy.deepcopy(record)
        edits = []
        for draft in drafts:
            allocations = by_node[draft.node]
            LOG.info('Reshaping "%s", which has %d consumers.', draft.node, len(allocations))
            try:
                held = reshape.by_consumer(allocations)
                edit = await self._describe(draft, allocations)
                edits.append(replace(edit, held=held, moved=reshape.moved(held, allocations)))
            except Exception as error:
                failures[draft.node] = error
        return edits

    def _log(self, failures: Failures) -> None:
        """Log each node's problem when it starts and when it ends, not at every report."""
        problems = {node: str(error) or type(error).__name__ for node, error in failures.items()}
        for node, problem in problems.items():
            if problem != self.problems.get(node):
                trace = None if isinstance(failures[node], KilonovaError) else failures[node]
                LOG.error("Nothing was stored for the node %r. %s", node, problem, exc_info=trace)
        for node in self.problems.keys() - problems.keys():
            LOG.info("The report of the node %r is in order again.", node)
        self.problems = problems


def _keys_of(provider: Provider, known: Collection[str]) -> set[str]:
    """Return the name and UUID to remember a new sharing provider by.

    A driver may make up a new UUID at each try. These would pile up, so only the first is kept.
    """
    return set() if provider.name in known else {provider.name, provider.uuid}
