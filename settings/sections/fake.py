"""The fake driver's options."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from .base import CommaList, Count, PositiveCount, Seconds, Section

Traits = Annotated[CommaList, AfterValidator(lambda names: tuple(map(str.upper, names)))]
ReportFault = Literal["raise", "cycle", "duplicate_name", "unknown_trait", "negative_inventory"]


class FakeSettings(Section):
    """The machine that the fake driver pretends to be."""

    vcpus: PositiveCount = Field(default=32, description="Its CPUs.")
    pcpus: Count = Field(default=0, description="Its dedicated CPUs, beside those.")
    numa_cells: Count = Field(
        default=0, le=128, description="The NUMA cells that divide its CPUs and memory evenly."
    )
    memory_mb: PositiveCount = Field(default=131072, description="Its memory, in MiB.")
    disk_gb: PositiveCount = Field(default=1000, description="Its disk, in GiB.")
    disk_pool: str | None = Field(
        default=None,
        description="Its disk is a pool of this name, shared by all hosts that say so.",
    )
    vgpus: Count = Field(default=0, description="Its `VGPU`.")
    gpus: Count = Field(
        default=0, le=1024, description="The children that divide those. With 0 the root has them."
    )
    traits: Traits = Field(
        default=tuple(
            f"HW_CPU_X86_{feature}"
            for feature in ("MMX", "SSE", "SSE2", "SSE3", "SSSE3", "SSE41", "SSE42", "AVX", "AVX2")
        ),
        description="Its traits.",
    )
    fail_builds: bool = Field(default=False, description="Fail every build.")
    build_seconds: Seconds = Field(default=0.0, description="How long each build takes.")
    fail_reports: ReportFault | None = Field(
        default=None,
        description="Spoil every report: `raise`, `cycle`, `duplicate_name`, `unknown_trait` "
        "or `negative_inventory`.",
    )
    report_seconds: Seconds = Field(default=0.0, description="How long each report takes.")

    @model_validator(mode="after")
    def _each_gpu_has_a_share(self) -> Self:
        if self.gpus > self.vgpus:
            raise ValueError(f"gpus is {self.gpus}, so vgpus must be at least that")
        return self
