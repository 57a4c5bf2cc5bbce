"""The traits and resources that a flavor's or an image's virtual hardware needs of a host."""

from collections.abc import Collection, Hashable
from dataclasses import dataclass, field

from oslo_utils.strutils import bool_from_string

from ...objects.errors import InvalidRequest
from ...objects.spec_view import FlavorView, ImageView
from .model import NewerTrait

_SOUND_MODELS = ("sb16", "es1370", "pcspk", "ac97", "ich6", "ich9", "usb", "virtio")
_ADDRESS_SPACES = {
    "passthrough": "COMPUTE_ADDRESS_SPACE_PASSTHROUGH",
    "emulate": "COMPUTE_ADDRESS_SPACE_EMULATED",
}
_TPM_VERSIONS = {"1.2": "COMPUTE_SECURITY_TPM_1_2", "2.0": "COMPUTE_SECURITY_TPM_2_0"}
_TPM_MODELS = {"tpm-tis": "COMPUTE_SECURITY_TPM_TIS", "tpm-crb": "COMPUTE_SECURITY_TPM_CRB"}
_TPM_SECRETS = {
    keeper: f"COMPUTE_SECURITY_TPM_SECRET_SECURITY_{keeper.upper()}"
    for keeper in ("user", "host", "deployment")
}
# A host with a TPM version trait has both models and the user's secrets, unless it reports which
# it has. Models are reported from Nova 2024.2, and secrets from 2026.1.
_REPORTS_SECRETS = frozenset(_TPM_SECRETS.values())
_REPORTS_MODELS = _REPORTS_SECRETS.union(_TPM_MODELS.values())
# Each model's trait, and the image properties without which its guests cannot boot.
_UEFI: dict[str, Hashable] = {"hw_firmware_type": "uefi"}
_STATELESS = _UEFI | {"hw_firmware_stateless": True}
_MEMORY_ENCRYPTION = {
    "amd-sev": ("HW_CPU_X86_AMD_SEV", _UEFI),
    "amd-sev-es": ("HW_CPU_X86_AMD_SEV_ES", _UEFI),
    "amd-sev-snp": ("HW_CPU_X86_AMD_SEV_SNP", _STATELESS),
    "intel-tdx": ("HW_CPU_X86_INTEL_TDX", _STATELESS | {"hw_video_model": "none"}),
}


@dataclass
class FeatureRequirements:
    """The traits and resources that a guest's virtual hardware adds to its request."""

    traits: set[str] = field(default_factory=set)  # of the providers that give the resources
    root_traits: set[str] = field(default_factory=set)  # of the node itself
    newer_traits: list[NewerTrait] = field(default_factory=list)  # of the node too
    resources: dict[str, int] = field(default_factory=dict)


def requirements_of(flavor: FlavorView, image: ImageView | None) -> FeatureRequirements:
    """Return what the features that a flavor and an image ask for need of a host.

    Raise InvalidRequest if a value is unknown, or if the flavor and the image disagree.
    """
    asked, needs = FeatureReader(flavor, image), FeatureRequirements()
    if asked.choice("os:secure_boot", ("required", "optional", "disabled")) == "required":
        needs.traits.add("COMPUTE_SECURITY_UEFI_SECURE_BOOT")
    if _STATELESS.items() <= asked.image.items():
        needs.traits.add("COMPUTE_SECURITY_STATELESS_FIRMWARE")
    if mode := asked.choice("hw:maxphysaddr_mode", _ADDRESS_SPACES):
        needs.traits.add(_ADDRESS_SPACES[mode])
    policies = ("required", "legacy", "preferred", "socket")
    if asked.choice("hw:pci_numa_affinity_policy", policies) == "socket":
        needs.traits.add("COMPUTE_SOCKET_PCI_NUMA_AFFINITY")
    if asked.flag("hw:virtio_packed_ring"):
        needs.root_traits.add("COMPUTE_NET_VIRTIO_PACKED")
    if asked.choice("hw:sound_model", _SOUND_MODELS) == "virtio":
        needs.root_traits.add("COMPUTE_SOUND_MODEL_VIRTIO")
    if asked.flavor.get("accel:device_profile"):
        needs.root_traits.add("COMPUTE_ACCELERATORS")
    if asked.flag("hw:ephemeral_encryption"):
        needs.root_traits.add("COMPUTE_EPHEMERAL_ENCRYPTION")
        if kind := asked.choice("hw:ephemeral_encryption_format", ("plain", "luks", "luksv2")):
            needs.root_traits.add(f"COMPUTE_EPHEMERAL_ENCRYPTION_{kind.upper()}")
    _add_tpm(asked, needs)
    _add_memory_encryption(asked, needs)
    return needs


class FeatureReader:
    """Reads a feature from both the extra spec ``hw:name`` and the image property ``hw_name``."""

    def __init__(self, flavor: FlavorView, image: ImageView | None) -> None:
        self.flavor = dict(flavor.extra_specs)
        self.image = dict(image.properties) if image else {}

    def choice(self, key: str, allowed: Collection[str]) -> str | None:
        value = self._agreed(key, self.flavor.get(key) or None)
        if value is not None and value not in allowed:
            raise InvalidRequest(
                f"{key} must be one of {', '.join(allowed)}, not {str(value)[:64]!r}."
            )
        return None if value is None else str(value)

    def flag(self, key: str) -> bool:
        text = self.flavor.get(key)
        return bool(self._agreed(key, None if text is None else bool_from_string(text)))

    def _agreed(self, key: str, of_flavor: Hashable) -> Hashable:
        name = key.replace(":", "_")
        of_image = self.image.get(name)
        if None not in (of_flavor, of_image) and of_flavor != of_image:
            raise InvalidRequest(
                f"The flavor has {key}={self.flavor[key][:64]!r}, but the image has "
                f"{name}={of_image!r}. Make them agree, or unset one."
            )
        return of_image if of_flavor is None else of_flavor


def _add_tpm(asked: FeatureReader, needs: FeatureRequirements) -> None:
    if not (version := asked.choice("hw:tpm_version", _TPM_VERSIONS)):
        return
    model = asked.choice("hw:tpm_model", _TPM_MODELS) or "tpm-tis"
    if (model, version) == ("tpm-crb", "1.2"):
        raise InvalidRequest("hw:tpm_model tpm-crb needs hw:tpm_version 2.0, not 1.2.")
    needs.traits.add(_TPM_VERSIONS[version])
    needs.newer_traits.append(NewerTrait(_TPM_MODELS[model], _REPORTS_MODELS))
    keeper = asked.choice("hw:tpm_secret_security", _TPM_SECRETS) or "user"
    if keeper == "user":
        needs.newer_traits.append(NewerTrait(_TPM_SECRETS[keeper], _REPORTS_SECRETS))
    else:
        needs.root_traits.add(_TPM_SECRETS[keeper])


def _add_memory_encryption(asked: FeatureReader, needs: FeatureRequirements) -> None:
    if not asked.flag("hw:mem_encryption"):
        return
    model = asked.choice("hw:mem_encryption_model", _MEMORY_ENCRYPTION) or "amd-sev"
    trait, properties = _MEMORY_ENCRYPTION[model]
    for name, value in properties.items():
        if asked.image.get(name) != value:
            raise InvalidRequest(f"hw:mem_encryption ({model}) needs an image with {name}={value}.")
    if "q35" not in str(asked.image.get("hw_machine_type", "q35")):
        raise InvalidRequest("hw:mem_encryption needs an image whose hw_machine_type is q35.")
    needs.traits.add(trait)
    needs.resources["MEM_ENCRYPTION_CONTEXT"] = 1
