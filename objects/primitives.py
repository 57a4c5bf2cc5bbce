"""Reading and editing stored primitives without building their objects."""

import orjson


def flavor_of(spec: str) -> str:
    return orjson.dumps(orjson.loads(spec)["nova_object.data"]["flavor"]).decode()


def with_flavor(spec: str, flavor: str) -> str:
    """Both are primitives, as JSON."""
    primitive = orjson.loads(spec)
    primitive["nova_object.data"]["flavor"] = orjson.loads(flavor)
    return orjson.dumps(primitive).decode()
