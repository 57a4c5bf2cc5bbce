from pathlib import Path

import pytest
from kilonova.settings import SettingsError, load_settings


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("[scheduler]\nmax_attempts = x", 2, 'max_attempts must be a whole number, not "x".'),
        ("[scheduler]\nmax_attempts = 0", 2, "must be greater than or equal to 1"),
        ("[DEFAULT]\ndebug = maybe", 2, "[DEFAULT] debug must be true or false"),
        ("[DEFAULT]\nreport_interval = nan", 2, "must be a finite number"),
        ("[DEFAULT]\ndebug = \x1b[2J", 2, r'not "\x1b[2J"'),
        ("[DEFAULT]\nhost = a # mine", 2, "Give the comment a line of its own"),
        ("[fake]\ntraits = A, B ; mine", 2, "a line of its own"),
        ("[DEFAULT]\nhost = a\n  debug = true", 2, "the next is indented"),
        ("[DEFAULT]\nhost = $nothing", 2, "write $$"),
        ("[DEFAULT]\nmy_block_storage_ip = $host\nhost = $my_block_storage_ip", 3, "in a circle"),
        ("[scheduler]\n\nmax_attemps = 1", 3, "Did you mean max_attempts?"),
        ("[scheduler]\nenabled_filters = A", 2, "It belongs in [filter_scheduler]."),
        ("[fake]\nzebra = 1", 2, "[fake] has no option zebra. Its options are vcpus,"),
        ("\n[filter_schedular]\nx = 1", 2, "Did you mean [filter_scheduler]?"),
        ("[DEFAULTS]\ndebug = 1", 1, "Did you mean [DEFAULT]?"),
        ("debug = true", 1, "needs a heading"),
        ("[DEFAULT\n", 1, "[name]"),
        ("[DEFAULT]\ndebug", 2, "expected option = value"),
        (b"[DEFAULT]\nhost = caf\xe9\n", 2, "Save the file as UTF-8"),
        (
            "[oslo_messaging_rabbit]\nrabbit_quorum_queue = 1\nrabbit_ha_queues = 1",
            3,
            "cannot be combined",
        ),
    ],
)
def test_a_mistake_names_its_line_and_cause(refusal, text, line, cause):
    message = refusal(text)
    assert message.startswith(f"1.conf, line {line}: ")
    assert cause in message


def test_every_wrong_value_is_reported_at_once(refusal):
    text = "[fake]\nvcpus = a\ndisk_gb = b\ngpus = $x\nvgpu = 1\n[schedular]\nx = 1"
    assert len(refusal(text).splitlines()) == 5


def test_a_wrong_override_names_its_option(refusal):
    assert refusal(default={"transport_url": "kafka://x"}).startswith(
        "[DEFAULT] transport_url must"
    )


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(SettingsError, match=r"absent\.conf: cannot be read: No such file"):
        load_settings([Path(tmp_path, "absent.conf")])


def test_limits_are_stated(refusal):
    doubling = "".join(f"v{n} = {f'$v{n + 1}' * 10}\n" for n in range(12))
    assert "65,536 characters" in refusal(f"[DEFAULT]\nhost = $x.v0\n[x]\n{doubling}v12 = a")
    assert "limit of 4 MiB" in refusal("#" * (4 * 2**20 + 1))
    assert "over 200 names" in refusal("".join(f"[s{n}]\nx = 1\n" for n in range(1000)))


@pytest.mark.parametrize(
    "text",
    [
        "[DEFAULT]\ntransport_url = rabit://u:hunter2@h",
        "[DEFAULT]\ntransport_url = rabbit://u:hunter2/x@h",
        "[DEFAULT]\ntransport_url = rabbit://u:hunter2,x@h",
        "[DEFAULT]\ntransport_url = rabbit://u:hunter2@h:99999",
        "[DEFAULT]\ntransport_url = rabbit://u:a$hunter2@h",
        "[DEFAULT]\ntransport_ulr = rabbit://u:hunter2@h",
        "[DEFAULT]\ndebug = rabbit://u:hunter2@h",
        "[DEFAULT]\ndebug = 1\n transport_url = rabbit://u:hunter2@h",
        "[DEFAULT]\ndebug = 1\n password = hunter2",
        "[DEFAULT]\ndebug = $x.password\n[x]\npassword = hunter2",
        "[database]\nconnection = u:hunter2@h",
        "[database]\nhunter2",
        "[fake]\nhunter2@h:5672",
    ],
)
def test_no_error_shows_a_password(refusal, text):
    assert "hunter2" not in refusal(text)
