"""What is known of a node, apart from its providers and its topology. Few rules read it."""

from dataclasses import dataclass

from ..objects.spec_view import ImageView

MAX_STATS = 128  # of one node, as an agent reports them


@dataclass(frozen=True, slots=True)
class Details:
    """A node's address, capabilities and metrics, and what its host runs. Each tuple is sorted."""

    host_ip: str | None = None
    stats: tuple[tuple[str, str], ...] = ()  # its driver's own, such as ironic's capabilities
    # These two change as often as usage does, and rules must treat them as usage.
    metrics: tuple[tuple[str, int], ...] = ()
    image_properties: tuple[tuple[str, str, int], ...] = ()  # with how many servers have each
    # What the node can run, where the nodes of one host differ. With None, its host's counts.
    supported_instances: tuple[tuple[str, str, str], ...] | None = None


@dataclass(frozen=True, slots=True)
class NodeDetails:
    """A node's details with the node's UUID, as the store keeps them."""

    uuid: str
    details: Details


NO_DETAILS = Details()


def as_texts(image: ImageView) -> tuple[tuple[str, str], ...]:
    """Return an image's properties in the form in which ``image_properties`` counts them."""
    return tuple((name, str(value)) for name, value in image.properties)
