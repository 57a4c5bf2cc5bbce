"""Nova's provider.yaml files."""

import pytest
from kilonova.compute.tracker.provider_config import read_provider_config
from kilonova.objects.errors import InvalidProvider
from kilonova.providers import Inventory, ProviderTree
from kilonova.settings import Settings, SettingsError

FILE = """\
meta:
  schema_version: 1.0
providers:
  - identification:
      uuid: $COMPUTE_NODE
    inventories:
      additional:
        - CUSTOM_LLC:
            total: 22
            reserved: 2
    traits:
      additional: [CUSTOM_FAST]
"""


@pytest.fixture
def read(tmp_path):
    def read(*texts, encoding="utf-8"):
        for number, text in enumerate(texts):
            (tmp_path / f"{number}.yaml").write_text(text, encoding)
        return read_provider_config(Settings(compute={"provider_config_location": tmp_path}))

    return read


def described(config, name="node", driver=lambda tree: None, reports=1):
    tree = ProviderTree()
    root = tree.new_root(name)
    for _ in range(reports):
        with config.applied(tree, root):
            driver(tree)
    return tree.data(name)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_every_node_gets_the_inventories_and_traits_at_every_report(read, encoding):
    node = described(read(FILE.replace("\n", "\r\n"), encoding=encoding), reports=2)
    assert (node.inventories, node.traits) == ({"CUSTOM_LLC": Inventory(22, 2)}, {"CUSTOM_FAST"})


def test_entry_that_names_a_node_replaces_the_one_for_every_node(read):
    config = read(FILE, FILE.replace("uuid: $COMPUTE_NODE", "name: big").replace("22", "44"))
    totals = [described(config, name).inventories["CUSTOM_LLC"].total for name in ("big", "other")]
    assert totals == [44, 22]


def test_class_that_the_driver_reports_too_is_a_clash(read):
    def driver(tree):
        tree.update_inventory("node", {"CUSTOM_LLC": {"total": 1}})

    with pytest.raises(InvalidProvider, match=r"0\.yaml, line 4: the driver reports CUSTOM_LLC"):
        described(read(FILE), driver=driver)


def test_unknown_key_and_absent_provider_are_warned_of(read, caplog):
    config = read(FILE.replace("reserved", "reservd").replace("uuid: $COMPUTE_NODE", "name: gone"))
    assert not described(config).inventories
    config.warn_of_unused()
    assert "line 10: the key 'reservd' is not known" in caplog.text
    assert "line 4: there is no provider 'gone'" in caplog.text


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("1.0", "2.0", "line 2: meta.schema_version: kilonova reads version 1.0"),
        ("$COMPUTE_NODE", "nonsense", "line 4: providers.identification: "),
        ("CUSTOM_LLC", "VCPU", "line 8: .*start with CUSTOM_"),
        ("CUSTOM_FAST", "HW_CPU_X86_AVX", "line 12: .*start with CUSTOM_"),
        ("22", "many", "line 9: .*total: .*integer"),
        ("reserved: 2", "reserved: 23", "line 8: .*reserved must be"),
        ("reserved", "total", "line 10: each key .* once"),
        ("[CUSTOM_FAST]", "[CUSTOM_FAST", "line 13: "),
        ("[CUSTOM_FAST]", "&loop [*loop]", "line 12: it passes the limit"),
        (FILE, "", "line 1: meta: "),
    ],
)
def test_mistake_is_named_with_its_file_and_line(read, old, new, message):
    with pytest.raises(SettingsError, match=rf"0\.yaml, {message}"):
        read(FILE.replace(old, new))


def test_provider_may_be_described_only_once(read):
    with pytest.raises(SettingsError, match=r"1\.yaml, line 4: .* also .*0\.yaml, line 4"):
        read(FILE, FILE)


def test_folder_that_is_named_must_exist(tmp_path):
    with pytest.raises(SettingsError, match="No such file"):
        read_provider_config(Settings(compute={"provider_config_location": tmp_path / "typo"}))
