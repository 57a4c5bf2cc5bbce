"""Compressed bodies, under the names that kombu puts in the ``compression`` header."""

import bz2
import lzma
import zlib

from ....objects.errors import InvalidRequest
from ...wire.envelope import MAX_MESSAGE_BYTES

HEADERS = {"gzip": "application/x-gzip", "bzip2": "application/x-bz2"}


def compress(body: bytes, method: str) -> bytes:
    # kombu's "gzip" is a bare zlib stream.
    return zlib.compress(body) if method == "gzip" else bz2.compress(body)


def decompress(body: bytes, header: object) -> bytes:
    """Expand a body, stopping one byte past the size limit, where ``decode`` will refuse it."""
    try:
        match header:
            case "application/x-gzip":
                return zlib.decompressobj().decompress(body, MAX_MESSAGE_BYTES + 1)
            case "application/x-bz2":
                return bz2.BZ2Decompressor().decompress(body, MAX_MESSAGE_BYTES + 1)
            case "application/x-lzma":
                return lzma.LZMADecompressor(memlimit=2**27).decompress(body, MAX_MESSAGE_BYTES + 1)
    except (zlib.error, lzma.LZMAError, OSError):
        raise InvalidRequest(f"the body is not valid {header}") from None
    raise InvalidRequest(f"the compression {ascii(header)[:60]} is not gzip, bzip2 or lzma")
