"""The ``kilonova`` command, as a person runs it."""

import json
import signal
import sqlite3
from contextlib import closing

import pytest
from kilonova.testing import free_port
from kilonova.testing.deployment import write_fleet

from tests.support.clouds import host


def count(state, table):
    with closing(sqlite3.connect(state / "kilonova.db")) as database:
        return database.execute(f"SELECT COUNT(*) FROM {table}").fetchone()[0]


def up(services, *flags, **options):
    return services.start(
        "up", "--state-dir", services.folder / "state", "--port", 0, *flags, **options
    )


def refusal(services, *argv):
    done = services.run(*argv)
    assert done.returncode != 0
    assert "Traceback" not in done.stderr
    return done.stderr


def test_demo_shows_its_servers_and_explains_one_refusal(services):
    servers = {s["name"]: s for s in json.loads(services.run("demo", "--json").stdout)}
    assert [name for name, s in servers.items() if s["status"] != "ACTIVE"] == ["training-2"]
    assert "Nearest miss: vector" in servers["training-2"]["fault"]
    assert len({servers[f"web-{n}"]["host"] for n in (1, 2, 3)}) == 3
    assert servers["database"]["host"].startswith("west-")
    assert servers["render"]["host"] == "graphics"


def test_up_carries_on_with_all_it_had(services):
    instances = [{"resources": {"VCPU": 1}, "count": 3}]
    fleet = write_fleet(services.folder, [host("a", instances=instances), host("b")])
    for flags in (["--fleet", fleet], ["--fleet", fleet], []):
        cloud = up(services, *flags)
        assert "ready: 2 hosts" in cloud.output()
        assert cloud.stop() == 0
        assert count(services.folder / "state", "consumers") == 3


def test_long_start_shows_progress(services):
    assert "300/300" in up(services, "--hosts", 300).output()


def test_second_up_on_one_folder_is_refused(services):
    up(services, "--hosts", 0)
    assert "Another kilonova up" in refusal(
        services, "up", "--state-dir", services.folder / "state"
    )


def test_wrong_fleet_file_is_named_and_nothing_is_made(services):
    fleet = services.folder / "fleet.yaml"
    fleet.write_text("hosts:\n- name: a\n  inventories: {VCPU: 1}\n  traits: [HW_CPU_X86_AVX512]\n")
    message = refusal(services, "up", "--fleet", fleet)
    assert "fleet.yaml, line 4" in message
    assert "HW_CPU_X86_AVX512F" in message
    assert not (services.folder / "kilonova-state").exists()


def test_fleet_that_contradicts_the_store_changes_nothing(services):
    state = services.folder / "state"
    up(services, "--hosts", 1).stop()
    clash = host("host00000", service_uuid="00000000-0000-4000-8000-000000000001")
    fleet = write_fleet(services.folder, [host("new-{n}", count=600), clash])
    assert '"host00000"' in refusal(services, "up", "--fleet", fleet, "--state-dir", state)
    assert count(state, "hosts") == 1


@pytest.mark.parametrize(
    ("command", "sections", "named"),
    [
        ("up", {"filter_scheduler": {"ram_wieght_multiplier": 2}}, "ram_weight_multiplier"),
        ("up", {"filter_scheduler": {"enabled_filters": "MoonFilter"}}, "MoonFilter"),
        ("up", {"upgrade_levels": {"scheduler": "pluto"}}, "line 2"),
        ("scheduler", {}, "transport_url"),
        ("compute", {"DEFAULT": {"transport_url": "rabbit://127.0.0.1:1/"}}, "compute_driver"),
        ("conductor", {"DEFAULT": {"transport_url": "rabbit://127.0.0.1:1/"}}, "kilonova db sync"),
    ],
)
def test_wrong_configuration_names_its_cause(services, command, sections, named):
    assert named in refusal(services, command, "--config-file", services.config(**sections))
    assert not (services.folder / "kilonova-state").exists()


@pytest.mark.parametrize(
    ("flag", "url"),
    [
        ("--database", "postgresql://nova:s3cret@127.0.0.1:{}/nova"),
        ("--database", "mysql+pymysql://nova:s3cret@127.0.0.1:{}/nova?charset=utf8"),
        ("--transport-url", "rabbit://nova:s3cret@127.0.0.1:{}/"),
    ],
)
def test_unreachable_server_gives_one_line_without_the_password(services, flag, url):
    cloud = up(services, "--hosts", 1, flag, url.format(free_port()), wait=False)
    cloud.wait_for("127.0.0.1")
    assert cloud.stop() == 0
    assert "s3cret" not in cloud.output()
    assert len([line for line in cloud.output().splitlines() if "Stopped" not in line]) == 1


def test_misspelt_flag_does_not_show_its_password(services):
    message = refusal(services, "up", "--databse=postgresql://nova:s3cret@db/nova")
    assert "--databse=postgresql://nova:***@db/nova" in message


def test_state_folder_that_is_a_file_is_named(services):
    (file := services.folder / "state").touch()
    assert "must be a folder" in refusal(services, "db", "sync", "--state-dir", file)


def test_db_sync_leaves_another_programs_database_alone(services):
    file = services.folder / "other.db"
    with closing(sqlite3.connect(file)) as database:
        database.execute("CREATE TABLE instances (id INTEGER)")
    assert "not kilonova's" in refusal(services, "db", "sync", "--database", f"sqlite:///{file}")
    file.write_text("This is no database.")
    assert "not an SQLite" in refusal(services, "db", "sync", "--database", f"sqlite:///{file}")


def test_sighup_reads_the_upgrade_levels_again(services):
    config = services.config(upgrade_levels={"scheduler": "kilo"})
    cloud = up(services, "--hosts", 0, "--config-file", config)
    for level, logged in (("pluto", "Keeping the present"), ("pike", "scheduler 4.4")):
        config.write_text(f"[upgrade_levels]\nscheduler = {level}\n")
        cloud.signal(signal.SIGHUP)
        cloud.wait_for(logged)
    assert cloud.stop() == 0
