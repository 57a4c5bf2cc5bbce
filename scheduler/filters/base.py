"""The base classes of filters, and the reason that a filter gives."""

import abc
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ...providers import FloatArray, Hosts, Mask
from ...settings import Settings
from ..request.query import Query


class Reason(NamedTuple):
    """Why a filter removes a host."""

    code: str  # stable, for programs
    text: str  # finishes the sentence "A host was ruled out because ..."


class Filter(abc.ABC):
    """One rule, applied to every host at once."""

    reason: Reason
    # Set this if the answer for a host changes as claims are made on it. The filter is then run
    # again on just those hosts; otherwise its mask is kept until the fleet itself changes.
    follows_usage = False
    runs_on_rebuild = False
    names_hosts = False  # the caller chose these hosts, so the nearest miss is sought among them
    reads: tuple[str, ...] = ()  # which of the query's project_id, image_id and hints it depends on

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.options = settings.filter_scheduler

    def applies(self, query: Query) -> bool:
        """Say whether this rule could remove any host for the query."""
        return True

    @abc.abstractmethod
    def passes(self, hosts: Hosts, query: Query) -> Mask:
        """Return True for each host that may stay."""

    def gap(self, hosts: Hosts, query: Query) -> FloatArray | float:
        """Say how badly each failing host misses, from 0 to 1. It picks the nearest miss."""
        return 1.0

    def miss(self, host: Hosts, query: Query) -> str:
        """Say why one host fails, with its own numbers if the rule has any."""
        return self.reason.text


class Compound(Filter):
    """A filter made of one part for each thing that a query asks, so a refusal can name it."""

    @abc.abstractmethod
    def parts(self, query: Query) -> Iterable[Filter]:
        """Return the filters that stand in for this one."""

    def passes(self, hosts: Hosts, query: Query) -> Mask:
        passing = np.ones(len(hosts), np.bool_)
        for part in self.parts(query):
            passing &= part.passes(hosts, query)
        return passing
