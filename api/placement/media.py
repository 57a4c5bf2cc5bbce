"""Reading the Accept header."""

from fastapi import Request

JSON = "application/json"
HTML = "text/html"


def accepts(request: Request, media_type: str) -> bool:
    """Return whether the client accepts a media type.

    The most specific range that covers the type decides. With no Accept header, every type is
    accepted.
    """
    if not (header := request.headers.get("Accept", "").replace(" ", "").lower()):
        return True
    refused = {}
    for entry in header.split(","):
        name, *parameters = entry.split(";")
        refused[name] = any(p.startswith("q=") and not p[2:].strip("0.") for p in parameters)
    ranges = (media_type, media_type.partition("/")[0] + "/*", "*/*")
    return not next((refused[name] for name in ranges if name in refused), True)
