"""Reads a text file, however an editor saved it."""

import gzip
import json
import zlib
from pathlib import Path


class UnreadableFile(Exception):
    """A file is missing, too large or not text. The message names the file."""


def read_text(path: Path, max_mib: int, *, gzipped: bool = False) -> str:
    """Return a file's text, whatever its Unicode encoding, with ``\\n`` ending each line."""
    try:
        with gzip.open(path) if gzipped else path.open("rb") as file:
            data = file.read(max_mib * 2**20 + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UnreadableFile(f"{path}: is not a whole gzip file: {error}.") from None
    except OSError as error:
        raise UnreadableFile(f"{path}: cannot be read: {error.strerror}.") from None
    if len(data) > max_mib * 2**20:
        raise UnreadableFile(f"{path}: is larger than the limit of {max_mib} MiB.")
    encoding = json.detect_encoding(data)  # it suits any text that starts with ASCII or a BOM
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(encoding, "replace").count("\n") + 1
        name = encoding.upper().removesuffix("-SIG")
        raise UnreadableFile(
            f"{path}, line {line}: is not {name} text. Save the file as UTF-8."
        ) from None
    if "\0" in text:
        raise UnreadableFile(f"{path}: is not a text file.")
    # Files that were joined have a byte order mark where each one starts.
    return text.replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n")
