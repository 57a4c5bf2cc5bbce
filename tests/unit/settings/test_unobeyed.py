"""An option of Nova's is obeyed or named, never dropped."""

import pytest
from kilonova.bridge.check.options import load_usable_settings, option_findings
from kilonova.cli.arguments import parser
from kilonova.runtime import configuration
from kilonova.scheduler.plugins import enabled_filters
from kilonova.settings import SettingsError
from kilonova.settings.unobeyed import unobeyed

SERVICES = ("api", "bridge", "compute", "conductor", "scheduler")


@pytest.mark.parametrize(
    ("text", "services"),
    [
        ("[DEFAULT]\nlog_dir = /var/log/nova", SERVICES),
        ("[DEFAULT]\nuse_syslog = False", ()),
        ("[DEFAULT]\nperiodic_enable = False", SERVICES),
        ("[DEFAULT]\nservicegroup_driver = db", ()),
        ("[DEFAULT]\nreclaim_instance_interval = 60", ("conductor",)),
        ("[DEFAULT]\nresize_confirm_window = 0", ("conductor",)),
        ("[DEFAULT]\nresize_confirm_window = 60", ()),
        ("[DEFAULT]\nscheduler_default_filters = RamFilter", ("scheduler",)),
        ("[quota]\ncores = 20\nrecheck_quota = true", ()),
        ("[quota]\ndriver = nova.quota.UnifiedLimitsDriver", ("conductor",)),
        ("[scheduler]\nworkers = 4", ()),
        ("[libvirt]\nimages_type = rbd", ("compute",)),
        ("[libvirt]\nvirt_type = kvm", ()),
        ("[cors]\nallowed_origin = https://example.org", ("api",)),
        ("[vnc]\nenabled = true", ()),
        ("[database]\nconnection_parameters = a=b", SERVICES),
        ("[database]\nconnection_parameters = a=b\n[api_database]\nconnection = nova", ()),
    ],
)
def test_each_service_names_what_would_change_it(load, text, services):
    settings = load(text)
    assert tuple(service for service in SERVICES if unobeyed(settings, [service])) == services


def test_a_quota_is_obeyed_under_its_older_name(load):
    settings = load("[DEFAULT]\nquota_cores = 20")
    assert (settings.quota.cores, unobeyed(settings, SERVICES)) == (20, [])


def test_the_warning_comes_at_start_without_the_value(tmp_path, monkeypatch):
    early = []
    monkeypatch.setattr(configuration, "start_logging", lambda *args: early.extend(args[2]))
    (path := tmp_path / "nova.conf").write_text("[libvirt]\nrbd_secret_uuid = hunter2")
    configuration.configure(parser().parse_args(["compute", "--config-file", str(path)]))
    assert [record.getMessage() for record in early] == [
        f"Not obeying these options of Nova's: [libvirt] rbd_secret_uuid ({path}, line 2)"
    ]


def test_a_retired_filter_is_accepted_only_if_its_job_is_always_done(load):
    names = "RetryFilter, nova.scheduler.filters.a.AvailabilityZoneFilter, RamFilter, ComputeFilter"
    [only] = enabled_filters(load(f"[filter_scheduler]\nenabled_filters = {names}"))
    assert type(only).__name__ == "ComputeFilter"
    with pytest.raises(SettingsError, match="names AggregateRamFilter"):
        enabled_filters(load("[filter_scheduler]\nenabled_filters = AggregateRamFilter"))


def test_the_check_lists_every_line_at_fault_and_notes_the_rest(tmp_path):
    (path := tmp_path / "nova.conf").write_text(
        "[DEFAULT]\nlog_dir = /var/log/nova\nhost = $nothing\nDEBUG = true\n"
        "[oslo_messaging_rabbit]\nrabbit_quorum_queues = true\n[schedular]\nmax_attempts = 1\n"
        "[scheduler]\nmax_attempts = many\n[filter_scheduler]\nenabled_filters = RetryFilter"
    )
    settings, findings = load_usable_settings([path])
    assert {
        each.name: each.is_note for each in (*findings, *option_findings(settings, [path]))
    } == {
        "[DEFAULT] host": False,
        "[DEFAULT] debug": False,
        "[oslo_messaging_rabbit] rabbit_quorum_queues": False,
        "[schedular]": False,
        "[scheduler] max_attempts": False,
        "[DEFAULT] log_dir": True,
        "RetryFilter": True,
    }
