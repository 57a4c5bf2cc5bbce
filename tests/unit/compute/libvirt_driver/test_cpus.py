"""The CPU that a guest gets, on a made-up machine."""

import re
from dataclasses import replace

import pytest
from kilonova.compute.drivers.libvirt.cpus import CpuCatalogue, configured_cpus
from kilonova.objects.errors import InvalidRequest
from kilonova.settings import Settings, SettingsError

MODELS = {
    "qemu64": {"sse"},
    "Old": {"sse", "3dnow"},
    "New": {"sse", "avx"},
    "Newest": {"sse", "avx", "avx2"},
}
MACHINE = CpuCatalogue(
    models=tuple(MODELS),
    offered=frozenset({"sse", "3dnow", "avx", "aes"}),
    passthrough=True,
    expand=lambda model, flags: flags | MODELS[model],
)


def cpus(machine=MACHINE, **options):
    return configured_cpus(Settings(libvirt=options), machine)


def custom(models, **options):
    return cpus(cpu_mode="custom", cpu_models=models, **options)


def traits(names):
    return frozenset(f"HW_CPU_X86_{name}" for name in names.split())


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "SSE 3DNOW AVX AESNI"),
        ({"cpu_mode": "host-passthrough"}, "SSE 3DNOW AVX AESNI"),
        ({"cpu_model_extra_flags": "-avx"}, "SSE 3DNOW AESNI"),
        ({"cpu_mode": "none"}, "SSE"),
        ({"cpu_mode": "custom", "cpu_model": "new"}, "SSE AVX"),
        ({"cpu_mode": "custom", "cpu_models": "Old,New"}, "SSE 3DNOW AVX"),
        ({"cpu_mode": "custom", "cpu_models": "Old", "cpu_model": "New"}, "SSE 3DNOW"),
        (
            {"cpu_mode": "custom", "cpu_model": "New", "cpu_model_extra_flags": "+AES,-avx"},
            "SSE AESNI",
        ),
    ],
)
def test_traits_follow_the_options(options, expected):
    assert cpus(**options).traits() == traits(expected)


def test_flag_of_the_model_that_the_host_lacks_is_neither_reported_nor_given(caplog):
    newest = custom("Newest")
    assert newest.traits() == traits("SSE AVX")
    assert newest.choose(frozenset()).disabled == {"avx2"}
    assert "avx2" in caplog.text


def test_guest_gets_the_first_model_that_has_its_traits():
    choices = custom("qemu64,Old,New,Newest")
    assert choices.choose(frozenset({"CUSTOM_GOLD"})).model == "qemu64"
    assert choices.choose(traits("AVX")).model == "New"


def test_traits_from_two_models_are_given_together():
    cpu = custom("Old,New").choose(traits("3DNOW AVX"))
    assert (cpu.model, cpu.required) == ("Old", {"3dnow", "avx"})


def test_trait_that_guests_do_not_get_is_refused_by_name():
    with pytest.raises(InvalidRequest, match=r"do not get HW_CPU_X86_AVX\.$"):
        custom("Old").choose(traits("SSE AVX"))


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"cpu_mode": "custom"}, "cpu_models must name a CPU model"),
        ({"cpu_mode": "custom", "cpu_model": "Newst"}, "The nearest is Newest"),
        ({"cpu_mode": "custom", "cpu_models": "New,<\x1b>"}, r'cpu_models names "<\x1b>"'),
        ({"cpu_model": "New"}, "cpu_model needs cpu_mode = custom, not host-model"),
        ({"cpu_mode": "host-passthrough"}, "needs KVM"),
        ({"cpu_mode": "none", "cpu_model_extra_flags": "aes"}, "other than none"),
        ({"cpu_model_extra_flags": "aes,-aes"}, "both adds and takes away aes"),
        ({"cpu_model_extra_flags": "a'/>"}, "not the name of a flag"),
        ({"cpu_model_extra_flags": "avx2"}, "adds avx2, which this host cannot give"),
    ],
)
def test_impossible_cpu_is_refused_with_the_reason(options, problem):
    with pytest.raises(SettingsError, match=re.escape(problem)):
        cpus(replace(MACHINE, passthrough=False), **options)
