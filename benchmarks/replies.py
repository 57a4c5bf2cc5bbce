"""Checks what a scheduler answered, so that a fast wrong run gives no figures."""

import json

from .fleet import EVERY_FLAVOR, PINNED_FLAVORS, Json
from .scenarios import RequestShape

ALTERNATES = 2


class WrongRun(Exception):
    """A scheduler did something other than the work that is being measured."""


def selections(body: bytes) -> list[list[Json]]:
    reply = json.loads(json.loads(body)["oslo.message"])
    if reply["failure"]:
        failure = json.loads(reply["failure"])
        raise WrongRun(f"a call failed with {failure['class']}: {failure['message']}")
    return list(reply["result"])


def check(shape: RequestShape, result: list[list[Json]], hosts: dict[str, Json]) -> set[str]:
    """Each instance has a Selection and two alternates that suit it. Return the chosen hosts."""
    if len(result) != shape.instances:
        raise WrongRun(f"{shape} got hosts for {len(result)} instances")
    chosen = set()
    for choices in result:
        names = [_check_selection(shape, choice, hosts) for choice in choices]
        if not len(names) == len(set(names)) == 1 + ALTERNATES:
            raise WrongRun(f"{shape} got {names}, not a host and {ALTERNATES} alternates")
        chosen.add(names[0])
    if shape.anti_affinity and len(chosen) != shape.instances:
        raise WrongRun(f"the members of {shape} share a host")
    return chosen


def join_group(taken: set[str], chosen: set[str]) -> None:
    """Add the hosts of new members to those of an anti-affinity group, which must not have them."""
    if shared := taken & chosen:
        raise WrongRun(f"{min(shared)} was given a second member of an anti-affinity group")
    taken |= chosen


def _check_selection(shape: RequestShape, selection: Json, hosts: dict[str, Json]) -> str:
    if selection.get("nova_object.name") != "Selection":
        raise WrongRun(f"{shape} got something that is no Selection: {selection}")
    fields = selection["nova_object.data"]
    name = str(fields["service_host"])
    host = hosts.get(name)
    if not host or shape.zone not in (None, host["zone"]):
        raise WrongRun(f"{shape} got {name}, which is not in its zone")
    if shape.trait not in (None, *host["traits"]):
        raise WrongRun(f"{shape} got {name}, which lacks its trait")
    allocations = json.loads(fields["allocation_request"])["allocations"]
    tree = {host["uuid"], *(child["uuid"] for child in host.get("children", ()))}
    given = [item for each in allocations.values() for item in each["resources"].items()]
    wanted = sorted(EVERY_FLAVOR[shape.flavor].items())
    if sorted(given) != wanted or not allocations.keys() <= tree:
        raise WrongRun(f"{shape} got the allocations {allocations}")
    if shape.flavor in PINNED_FLAVORS and not fields["limits"]["nova_object.data"]["numa_topology"]:
        raise WrongRun(f"{shape} got {name} without being fitted to its NUMA cells")
    return name
