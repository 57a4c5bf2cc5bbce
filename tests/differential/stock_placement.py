"""Stock Placement's candidate search, on a database in memory that holds one case's fleet."""

import microversion_parse
import sqlalchemy as sa
import webob
from oslo_config import cfg
from placement import conf, context, db_api, lib, microversion
from placement.db.sqlalchemy import models
from placement.objects import resource_class, trait
from placement.objects.allocation_candidate import AllocationCandidates

from .vocabulary import POOLS

CUSTOM_TRAITS = ("CUSTOM_LICENSED", "CUSTOM_QUIET", "CUSTOM_FAST")
CUSTOM_CLASSES = (
    "CUSTOM_GOLD",
    "CUSTOM_CARD",
    "CUSTOM_PMEM_NAMESPACE_4GB",
    *(f"CUSTOM_POOL_{n}" for n in range(len(POOLS))),
)


def refill(engine, rows_by_model):
    with engine.begin() as connection:
        for model in reversed(rows_by_model):
            connection.execute(model.__table__.delete())
        for model, rows in rows_by_model.items():
            if rows:
                connection.execute(model.__table__.insert(), rows)


def _listed(mappings):
    return {group: list(uuids) for group, uuids in mappings.items()}


class Placement:
    def __init__(self):
        config = cfg.ConfigOpts()
        conf.register_opts(config)
        config.set_override("connection", "sqlite://", group="placement_database")
        config([], default_config_files=[], default_config_dirs=[])
        db_api.configure(config)
        self._engine = db_api.get_placement_engine()
        models.BASE.metadata.create_all(self._engine)
        self._context = context.RequestContext(config=config)
        trait.ensure_sync(self._context)
        resource_class.ensure_sync(self._context)
        for name in CUSTOM_TRAITS:
            trait.Trait(self._context, name=name).create()
        for name in CUSTOM_CLASSES:
            resource_class.ResourceClass(self._context, name=name).create()
        with self._engine.connect() as connection:
            self._traits, self._classes = (
                dict(connection.execute(sa.select(model.name, model.id)).all())
                for model in (models.Trait, models.ResourceClass)
            )

    def load(self, case):
        self._ids = ids = {uuid: n for n, uuid in enumerate([*case.providers, *case.aggregates], 1)}
        providers = case.providers.values()
        self._nodes = {provider.uuid for provider in providers if provider.host_uuid}
        figures = ("total", "reserved", "min_unit", "max_unit", "step_size", "allocation_ratio")
        rows = {
            models.ResourceProvider: [
                {
                    "id": ids[p.uuid],
                    "uuid": p.uuid,
                    "name": p.name,
                    "root_provider_id": ids[p.root_uuid],
                    "parent_provider_id": ids.get(p.parent_uuid),
                }
                for p in providers
            ],
            models.Inventory: [
                self._key(p.uuid, name) | {figure: getattr(stock, figure) for figure in figures}
                for p in providers
                for name, stock in p.inventories.items()
            ],
            models.Allocation: self._claims({uuid: u.used for uuid, u in case.usages.items()}),
            models.ResourceProviderTrait: [
                {"resource_provider_id": ids[p.uuid], "trait_id": self._traits[name]}
                for p in providers
                for name in p.traits
            ],
            models.PlacementAggregate: [
                {"id": ids[uuid], "uuid": uuid} for uuid in case.aggregates
            ],
            models.ResourceProviderAggregate: [
                {"resource_provider_id": ids[p.uuid], "aggregate_id": ids[uuid]}
                for p in providers
                for uuid in p.aggregates
            ],
        }
        refill(self._engine, rows)

    def claim(self, allocations):
        with self._engine.begin() as connection:
            connection.execute(models.Allocation.__table__.insert(), self._claims(allocations))

    def candidates(self, query_string):
        """Return the allocations that each node offers, with their mappings."""
        version = microversion_parse.Version(1, 36)
        version.min_version, version.max_version = microversion_parse.Version(1, 0), version
        request = webob.Request.blank(f"/allocation_candidates?{query_string}")
        request.environ[microversion.MICROVERSION_ENVIRON] = version
        wide = lib.RequestWideParams.from_request(request)
        groups = lib.RequestGroup.dict_from_request(request, wide)
        found = AllocationCandidates.get_by_requests(self._context, groups, wide)
        by_root = {}
        for candidate in found.allocation_requests:
            allocations = {}
            for part in candidate.resource_requests:
                provider = part.resource_provider
                allocations.setdefault(provider.uuid, {})[part.resource_class] = part.amount
            roots = {p.resource_provider.root_provider_uuid for p in candidate.resource_requests}
            for node in roots & self._nodes:
                offer = {"allocations": allocations, "mappings": _listed(candidate.mappings)}
                by_root.setdefault(node, []).append(offer)
        return by_root

    def _key(self, provider_uuid, name):
        return {
            "resource_provider_id": self._ids[provider_uuid],
            "resource_class_id": self._classes[name],
        }

    def _claims(self, allocations):
        return [
            self._key(uuid, name) | {"consumer_id": "someone", "used": amount}
            for uuid, resources in allocations.items()
            for name, amount in resources.items()
        ]
