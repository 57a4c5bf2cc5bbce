"""Each guest's folder, and the disks in it."""

import contextlib
import os
import shutil
import struct
from dataclasses import dataclass
from pathlib import Path
from uuid import UUID

from ....objects import Flavor
from ....objects.errors import InvalidRequest, KilonovaError

MIB, GIB = 2**20, 2**30

_UNFINISHED = "unfinished"
_QCOW2_MAGIC = b"QFI\xfb"
# Magic, version, backing file's offset, size, encryption method, incompatible features.
_QCOW2_HEADER = struct.Struct(">4sIQ8xQI36xQ")
_EXTERNAL_DATA_FILE = 0b100


class UnusableImage(KilonovaError):
    """The image file cannot be the start of a guest's disk."""


@dataclass(frozen=True, slots=True)
class Disk:
    """One disk file of a guest."""

    path: Path
    format: str
    grow_to: int | None = None  # bytes, where only the hypervisor can enlarge the format


def inspect_image(path: Path) -> tuple[str, int]:
    """Return an image's format, and its size as a guest sees it."""
    try:
        if not path.is_file():
            raise UnusableImage(f"{path} is not a file")
        with path.open("rb") as file:
            header, length = file.read(_QCOW2_HEADER.size), file.seek(0, os.SEEK_END)
    except OSError as error:
        raise UnusableImage(f"{path} cannot be read: {error.strerror}") from None
    if not header:
        raise UnusableImage(f"{path} is empty")
    if not header.startswith(_QCOW2_MAGIC):
        return "raw", length
    if len(header) < _QCOW2_HEADER.size:
        raise UnusableImage(f"{path} is a qcow2 file that is cut short")
    _, version, backing_file, size, encrypted, features = _QCOW2_HEADER.unpack(header)
    if backing_file or (version >= 3 and features & _EXTERNAL_DATA_FILE):
        raise UnusableImage(f"{path} depends on another file. Flatten it with qemu-img convert")
    if encrypted:
        raise UnusableImage(f"{path} is encrypted")
    return "qcow2", size


class GuestFolders:
    """Creates and removes the folder of each guest.

    A folder holds a marker file until its guest runs, which shows the builds that a crash
    interrupted.
    """

    def __init__(self, root: Path, image: Path | None) -> None:
        self._root = root
        self._image = image
        root.mkdir(parents=True, exist_ok=True)

    def capacity_gb(self) -> int:
        return shutil.disk_usage(self._root).total // GIB

    def unfinished(self) -> set[str]:
        """Return the UUIDs of the guests whose folders still have the marker."""
        return {mark.parent.name for mark in self._root.glob(f"*/{_UNFINISHED}")}

    def begin(self, uuid: str, flavor: Flavor) -> list[Disk]:
        """Make the folder, with disks of the flavor's sizes. The first is the one to boot."""
        folder = self._folder(uuid)
        folder.mkdir()
        (folder / _UNFINISHED).touch()
        if self._image is None:
            return []
        blanks = {"ephemeral": flavor.ephemeral_gb * GIB, "swap": flavor.swap * MIB}
        return [
            _copy(self._image, folder / "root", flavor.root_gb * GIB),
            *(_blank(folder / name, size) for name, size in blanks.items() if size),
        ]

    def finish(self, uuid: str) -> None:
        """Remove the marker, once the guest runs."""
        folder = self._folder(uuid)
        (folder / _UNFINISHED).unlink()
        _flush(folder)  # if the mark came back after a power cut, the guest would be removed

    def remove(self, uuid: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            shutil.rmtree(self._folder(uuid))

    def _folder(self, uuid: str) -> Path:
        return self._root / str(UUID(uuid))


def _copy(image: Path, path: Path, size: int) -> Disk:
    """Copy the image to a root disk of ``size`` bytes. A size of 0 keeps the image's.

    A copy, unlike an overlay, stays valid when the image is replaced.
    """
    image_format, image_size = inspect_image(image)
    if 0 < size < image_size:
        raise InvalidRequest(
            f"The image needs a root disk of {-(-image_size // GIB)} GB, "
            f"and the flavor's is {size // GIB} GB."
        )
    _blank(path, 0)
    shutil.copyfile(image, path)
    grows = size > image_size
    if grows and image_format == "raw":
        os.truncate(path, size)
    _flush(path)
    return Disk(path, image_format, size if grows and image_format == "qcow2" else None)


def _blank(path: Path, size: int) -> Disk:
    path.touch()
    path.chmod(0o660)  # QEMU may be another user, in the folder's group
    os.truncate(path, size)
    return Disk(path, "raw")


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
