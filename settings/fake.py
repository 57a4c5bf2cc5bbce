"""The fake driver's options."""

from typing import Annotated

from pydantic import AfterValidator, Field

from .section import CommaList, PositiveCount, Seconds, Section

Traits = Annotated[CommaList, AfterValidator(lambda names: tuple(map(str.upper, names)))]


class FakeSettings(Section):
    """The machine that the fake driver pretends to be."""

    vcpus: PositiveCount = Field(default=32, description="Its CPUs.")
    memory_mb: PositiveCount = Field(default=131072, description="Its memory, in MiB.")
    disk_gb: PositiveCount = Field(default=1000, description="Its disk, in GiB.")
    traits: Traits = Field(
        default=tuple(
            f"HW_CPU_X86_{feature}"
            for feature in ("MMX", "SSE", "SSE2", "SSE3", "SSSE3", "SSE41", "SSE42", "AVX", "AVX2")
        ),
        description="Its traits.",
    )
    fail_builds: bool = Field(default=False, description="Fail every build.")
    build_seconds: Seconds = Field(default=0.0, description="How long each build takes.")
