from pathlib import Path

import pytest
from kilonova.settings import Settings
from pydantic import ValidationError

CLEAN = """\
[DEFAULT]
debug = true
service_down_time = 5

[filter_scheduler]
enabled_filters = A, B
"""


def test_defaults_need_no_server():
    settings = Settings()
    assert settings.default.transport_url == "memory://"
    assert settings.database.connection is None


def test_settings_cannot_be_changed():
    with pytest.raises(ValidationError, match="frozen"):
        Settings().default.debug = True


def test_zero_means_what_it_means_to_nova():
    default = Settings(default={"update_resources_interval": 0, "cpu_allocation_ratio": 0}).default
    assert (default.update_resources_interval, default.cpu_allocation_ratio) == (60, None)


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("utf-16-be"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.upper(),
        CLEAN.replace("DEFAULT", " default "),
        CLEAN.replace("5", '"5"').replace("A, B", "'A', 'B',"),
        CLEAN.replace("true", "Yes").replace(" = ", ": "),
        CLEAN.replace("A, B", "\n  A,\n  # C,\n\tB"),
        CLEAN.replace("\n", "\n    "),
        CLEAN.replace("_down_", "-down-"),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(load, saved):
    expected = Settings(
        default={"debug": True, "service_down_time": 5},
        filter_scheduler={"enabled_filters": ("A", "B")},
    )
    assert load(saved).model_dump() == expected.model_dump()


def test_later_lines_win_then_later_files_then_overrides(load):
    settings = load(
        "[fake]\nvcpus=1\ndisk_gb=1\nmemory_mb=1\n[fake]\nvcpus=2",
        "[fake]\ndisk_gb=3\nmemory_mb=wrong",
        fake={"memory_mb": 4, "vcpus": None},
    )
    assert (settings.fake.vcpus, settings.fake.disk_gb, settings.fake.memory_mb) == (2, 3, 4)
    assert settings.origin("fake", "vcpus") == "1.conf, line 6"
    assert settings.origin("fake", "disk_gb") == "2.conf, line 2"
    assert settings.origin("fake", "memory_mb") is None


def test_notification_drivers_add_up(load):
    settings = load("[oslo_messaging_notifications]\ndriver = messagingv2\ndriver = log")
    assert settings.oslo_messaging_notifications.driver == ("messagingv2", "log")


def test_an_empty_value_is_an_empty_list_or_the_default(load):
    settings = load("[fake]\nvcpus = 1", "[fake]\nvcpus =\ntraits =\ndisk_gb = <None>")
    assert (settings.fake.vcpus, settings.fake.traits, settings.fake.disk_gb) == (32, (), 1000)


def test_a_dollar_name_stands_for_another_option(load):
    settings = load(
        "[database]\nconnection = mysql://$control_exchange:a$$b\\$c@$my_block_storage_ip/${fake.vcpus}\n"
        "[DEFAULT]\nmy_block_storage_ip = db1"
    )
    assert settings.database.connection == "mysql://nova:a$b$c@db1/32"


def test_a_tilde_is_the_home_folder(load):
    assert load("[DEFAULT]\nstate_path = ~/cloud").default.state_path == Path.home() / "cloud"


def test_a_deprecated_name_counts_unless_the_current_one_is_set(load):
    older = "[DEFAULT]\nnotification_format = Both\n"
    current = "[notifications]\nnotification_format = versioned\n"
    assert load(older).notifications.notification_format == "both"
    assert load(current + older).notifications.notification_format == "versioned"


@pytest.mark.parametrize(
    ("text", "section", "option", "value"),
    [
        ("[DEFAULT]\ninstance_build_timeout = 90", "conductor", "build_timeout", 90),
        ("[DEFAULT]\ninstance_build_timeout = 0", "conductor", "build_timeout", 600),
        ("[DEFAULT]\nresize_confirm_window = 5", "conductor", "confirm_time", 5),
        ("[api]\nmax_limit = 7", "kilonova_api", "max_limit", 7),
        ("[ironic]\npartition_key = east", "ironic", "conductor_group", "east"),
        ("[keystone_authtoken]\ntenant_name = a", "keystone_authtoken", "project_name", "a"),
        ("[oslo_messaging_rabbit]\nrabbit_use_ssl = true", "oslo_messaging_rabbit", "ssl", True),
    ],
)
def test_novas_name_for_a_behaviour_of_ours_works(load, text, section, option, value):
    assert getattr(getattr(load(text), section), option) == value


def test_a_value_that_seems_to_end_in_a_comment_is_read_whole_with_a_warning(load, caplog):
    assert load('[ironic]\npassword = "abc #1"').ironic.password == "abc #1"
    assert not caplog.records
    assert load("[ironic]\npassword = abc #1").ironic.password == "abc #1"
    assert "password (1.conf, line 2) is read whole" in caplog.text
    assert "abc" not in caplog.text


def test_the_rest_of_a_nova_conf_is_left_alone(load, caplog):
    settings = load(
        "[DEFAULT]\nlog_format = %(x)s $unset\nmy_block_storage_ip = ?\n"
        "scheduler_max_attempts = x\n"
        "[api_database]\nslave_connection = nonsense\nmax_pool_size = 5\n"
        "[database]\nslave_connection = x\nmin_pool_size = x\n"
        "[scheduler]\ndriver = filter_scheduler\n"
        "[filter_scheduler]\ntrack_instance_changes = x\n"
        '[pci]\ndevice_spec = {"name": "a",\n  "vendor_id": "8086"}\n[vendor_plugin]\nkey = 1'
    )
    assert settings.model_dump() == Settings().model_dump()
    assert not caplog.records


def test_options_that_nobody_knows_get_one_warning(load, caplog):
    load("[DEFAULT]\nzebra = 1\n[scheduler]\nquokka = 2")
    assert caplog.messages == [
        "Ignoring unknown options: [DEFAULT] zebra (1.conf, line 2); "
        "[scheduler] quokka (1.conf, line 4)"
    ]
