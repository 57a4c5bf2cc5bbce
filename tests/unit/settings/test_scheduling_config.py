"""A twin takes from a real cloud's nova.conf only what shapes decisions."""

import re

import pytest
from kilonova.settings import Settings, SettingsError, load_settings
from kilonova.settings.options import sections
from kilonova.settings.scheduling_config import shapes_decisions

NOVA_CONF = """\
[DEFAULT]
transport_url = rabbit://nova:secret@mq.invalid/
state_path = /var/lib/nova
cpu_allocation_ratio = 16
default_availability_zone = east
default_schedule_zone = $default_availability_zone
pci_alias = {"name": "gpu", "resource_class": "CUSTOM_GPU"}
[database]
connection = mysql+pymysql://nova:$unset@db.invalid/nova
[keystone_authtoken]
auth_url = https://keystone.invalid/
[oslo_messaging_rabbit]
rabbit_quorum_queues = true
[filter_scheduler]
ram_weight_multiplier = -1
isolated_hosts = $host, a$$b
[DEFAULT]
host = controller
"""


@pytest.fixture
def nova_conf(tmp_path):
    (tmp_path / "nova.conf").write_text(NOVA_CONF)
    return tmp_path / "nova.conf"


def test_only_the_options_that_shape_decisions_are_taken(nova_conf):
    settings = load_settings([], scheduling_files=[nova_conf])
    expected = Settings(
        default={"default_availability_zone": "east", "default_schedule_zone": "east"},
        filter_scheduler={"ram_weight_multiplier": -1, "isolated_hosts": ("controller", "a$b")},
        pci={"alias": [{"name": "gpu", "resource_class": "CUSTOM_GPU"}]},
    )
    assert settings.model_dump() == expected.model_dump()


def test_a_config_file_wins_and_cannot_refer_to_what_was_left_out(nova_conf, tmp_path):
    own = tmp_path / "own.conf"
    own.write_text(
        "[filter_scheduler]\nram_weight_multiplier = 2\n"
        "[oslo_messaging_notifications]\ntransport_url = $${x}${default.transport_url}"
    )
    settings = load_settings([own], scheduling_files=[nova_conf])
    assert settings.filter_scheduler.ram_weight_multiplier == 2
    assert settings.oslo_messaging_notifications.transport_url == "${x}memory://"


def test_a_mistake_in_what_is_taken_is_still_refused(nova_conf):
    nova_conf.write_text("[filter_scheduler]\nenabled_filter = A")
    with pytest.raises(SettingsError, match=r"nova\.conf, line 2: .* Did you mean enabled_filters"):
        load_settings([], scheduling_files=[nova_conf])


def test_no_option_that_is_taken_is_a_secret_an_address_or_a_path():
    for section, model in sections().items():
        for option, field in model.model_fields.items():
            if shapes_decisions(section, option):
                assert field.repr, option
                assert "Path" not in str(field.annotation), option
                assert not re.search("url|uri|connection|endpoint|user|password", option)
