"""libvirt's x86 CPU flags, and the standard traits that they stand for."""

from collections.abc import Iterable
from types import MappingProxyType

# Each flag has the names of its traits, without the prefix HW_CPU_X86_. A flag may stand for
# several traits, but a trait has only one flag.
_SUFFIXES = {
    "3dnow": "3DNOW",
    "abm": "ABM",
    "aes": "AESNI",
    "amd-no-ssb": "AMD_NO_SSB",
    "amd-ssbd": "AMD_SSBD",
    "amx-bf16": "AMXBF16",
    "amx-int8": "AMXINT8",
    "amx-tile": "AMXTILE",
    "avx": "AVX",
    "avx2": "AVX2",
    "avx512-vpopcntdq": "AVX512VPOPCNTDQ",
    "avx512bitalg": "AVX512BITALG",
    "avx512bw": "AVX512BW",
    "avx512cd": "AVX512CD",
    "avx512dq": "AVX512DQ",
    "avx512er": "AVX512ER",
    "avx512f": "AVX512F",
    "avx512ifma": "AVX512IFMA",
    "avx512pf": "AVX512PF",
    "avx512vbmi": "AVX512VBMI",
    "avx512vbmi2": "AVX512VBMI2",
    "avx512vl": "AVX512VL",
    "avx512vnni": "AVX512VNNI",
    "bmi1": "BMI",
    "bmi2": "BMI2",
    "f16c": "F16C",
    "fma": "FMA3",
    "fma4": "FMA4",
    "gfni": "AVX512GFNI",
    "ibpb": "AMD_IBPB",
    "md-clear": "INTEL_MD_CLEAR",
    "mmx": "MMX",
    "mpx": "MPX",
    "pcid": "INTEL_PCID",
    "pclmuldq": "CLMUL",
    "pdpe1gb": "PDPE1GB",
    "pni": "SSE3",
    "rtm": "TSX",
    "sha-ni": "SHA",
    "spec-ctrl": "INTEL_SPEC_CTRL",
    "ssbd": "INTEL_SSBD",
    "sse": "SSE",
    "sse2": "SSE2",
    "sse4.1": "SSE41",
    "sse4.2": "SSE42",
    "sse4a": "SSE4A",
    "ssse3": "SSSE3",
    "stibp": "STIBP",
    "svm": "SVM AMD_SVM",
    "tbm": "TBM",
    "vaes": "AVX512VAES",
    "virt-ssbd": "AMD_VIRT_SSBD",
    "vmx": "VMX INTEL_VMX",
    "vpclmulqdq": "AVX512VPCLMULQDQ",
    "xop": "XOP",
}
_OTHER_SPELLINGS = {"sse3": "pni", "pclmulqdq": "pclmuldq", "sse4_1": "sse4.1", "sse4_2": "sse4.2"}

FLAG_OF_TRAIT = MappingProxyType(
    {f"HW_CPU_X86_{name}": flag for flag, names in _SUFFIXES.items() for name in names.split()}
)


def libvirt_name(flag: str) -> str:
    """Return a CPU flag as libvirt spells it."""
    return _OTHER_SPELLINGS.get(flag.lower(), flag.lower())


def traits_of(flags: Iterable[str]) -> frozenset[str]:
    present = {libvirt_name(flag) for flag in flags}
    return frozenset(trait for trait, flag in FLAG_OF_TRAIT.items() if flag in present)


def flags_of(traits: Iterable[str]) -> frozenset[str]:
    """Return the CPU flags that the traits stand for. Other traits are ignored."""
    return frozenset(FLAG_OF_TRAIT[trait] for trait in traits if trait in FLAG_OF_TRAIT)
