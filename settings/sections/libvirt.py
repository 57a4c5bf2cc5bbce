"""The libvirt driver's options."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from .base import CommaList, Section

CpuMode = Literal["host-model", "host-passthrough", "custom", "none"]
Names = Annotated[CommaList, Field(max_length=256)]


class LibvirtSettings(Section):
    """The libvirt driver."""

    connection_uri: str = Field(
        default="qemu:///system", repr=False, description="The libvirt that runs the guests."
    )
    virt_type: str | None = Field(
        default=None,
        description="`kvm` or `qemu`. Unset, it is `kvm` where libvirt offers that.",
    )
    cpu_mode: CpuMode = Field(
        default="host-model",
        description="The guests' CPU: `host-model` or `host-passthrough` for the host's, "
        "`custom` for one of `cpu_models`, or `none` for qemu64.",
    )
    cpu_models: Names = Field(
        default=(),
        description="The models of `custom`, plainest first. "
        "A guest gets the first that has the traits it requires.",
    )
    cpu_model: Names = Field(default=(), description="Read in place of `cpu_models`, if unset.")
    cpu_model_extra_flags: Names = Field(
        default=(), description="CPU flags to add (`pcid` or `+pcid`) or take away (`-avx`)."
    )
    image_file: Path | None = Field(
        default=None,
        description="A raw or qcow2 file, of which each guest boots a copy. "
        "Unset, guests have no disks.",
    )
