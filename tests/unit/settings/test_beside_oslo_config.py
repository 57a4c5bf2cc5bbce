"""Our INI reader gives the values that oslo.config gives for the same file."""

import pytest
from oslo_config import cfg

# Each is a section, an option, and oslo.config's type for it.
OPTIONS = [
    ("DEFAULT", "host", cfg.StrOpt),
    ("DEFAULT", "debug", cfg.BoolOpt),
    ("ironic", "username", cfg.StrOpt),
    ("ironic", "password", cfg.StrOpt),
    ("ironic", "api_max_retries", cfg.IntOpt),
    ("ironic", "valid_interfaces", cfg.ListOpt),
    ("oslo_messaging_notifications", "driver", cfg.MultiStrOpt),
]
PASSWORDS = [
    *("plain", '"quoted"', "'quoted'", "\"odd'", '" spaced "', "two words", "a=b:c", "a#b;c"),
    *("[a]", "100%", "pässword", "a$$b", r"a\$b", "ends$", "$host", "${host}x", "$username"),
    "${ironic.username}",
]
FILES = [
    *([f"[DEFAULT]\nhost = h\n[ironic]\nusername = u\npassword = {text}"] for text in PASSWORDS),
    *([f"[DEFAULT]\ndebug = {word}"] for word in ("True", "yes", "ON", "1", "false", "off", "0")),
    ["[ironic]\nusername: u\npassword=p\napi_max_retries   =\t7  "],
    ["# comment\n; comment\n\n[IRONIC]\n#username = no\nusername = u"],
    ["[ironic]\r\nusername = u\r\n"],
    ["[ironic]\nusername = first\n[DEFAULT]\nhost = h\n[ironic]\nusername = last"],
    ["[ironic]\nvalid_interfaces = a, b ,c"],
    ["[ironic]\nvalid_interfaces = a,\n  b,\n\tc\nusername = u"],
    ["[ironic]\nvalid_interfaces ="],
    ["[oslo_messaging_notifications]\ndriver = log\ndriver = messagingv2"],
    ["[ironic]\nusername = first\npassword = $username", "[ironic]\nusername = last"],
]


@pytest.mark.parametrize("texts", FILES, ids=lambda texts: texts[-1].splitlines()[-1])
def test_files_read_as_they_do_in_oslo_config(load, tmp_path, texts):
    ours = load(*texts)
    theirs = cfg.ConfigOpts()
    for section, option, kind in OPTIONS:
        theirs.register_opt(kind(option), None if section == "DEFAULT" else section)
    files = [str(path) for path in sorted(tmp_path.glob("*.conf"))]
    theirs([], default_config_files=files, default_config_dirs=[], use_env=False)

    expected, found = {}, {}
    for section, option, _ in OPTIONS:
        value = (theirs if section == "DEFAULT" else theirs[section])[option]
        if value is not None:
            expected[option] = tuple(value) if isinstance(value, list) else value
        if ours.origin(section, option):
            found[option] = getattr(getattr(ours, section.lower()), option)
    assert found == expected != {}
