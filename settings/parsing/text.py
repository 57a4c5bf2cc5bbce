"""Text from files as people save them."""

import codecs
from pathlib import Path

# UTF-32 comes first, because its little-endian mark starts with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


class UnreadableFile(Exception):
    """A file is missing, too large or not text. The message names the file."""


def read_text(path: Path, max_mib: int) -> str:
    """Return a file's text, whatever its Unicode encoding, with ``\\n`` ending each line."""
    try:
        with path.open("rb") as file:
            data = file.read(max_mib * 2**20 + 1)
    except OSError as error:
        raise UnreadableFile(f"{path}: cannot be read: {error.strerror}.") from None
    if len(data) > max_mib * 2**20:
        raise UnreadableFile(f"{path}: is larger than the limit of {max_mib} MiB.")
    encoding = _encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        raise UnreadableFile(
            f"{path}, line {line}: is not {encoding.upper()} text. Save the file as UTF-8."
        ) from None
    if "\0" in text:
        raise UnreadableFile(f"{path}: is not a text file.")
    # Files that were joined have a mark at each seam.
    return text.replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n")


def _encoding(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    if b"\0" in data[:2]:
        return "utf-16-be" if data[0] == 0 else "utf-16-le"
    return "utf-8"
