"""Our INI reader gives the values that oslo.config gives for the same file."""

import sysconfig
from functools import partial
from pathlib import Path

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from kilonova.settings import load_settings
from oslo_config import cfg

# Each is a section, an option, and oslo.config's type for it.
OPTIONS = [
    ("DEFAULT", "host", cfg.StrOpt),
    ("DEFAULT", "debug", partial(cfg.BoolOpt, default=False)),
    ("DEFAULT", "state_path", partial(cfg.StrOpt, default="kilonova-state")),
    ("filter_scheduler", "aggregate_image_properties_isolation_separator", cfg.StrOpt),
    ("ironic", "username", partial(cfg.StrOpt, deprecated_name="user_name")),
    ("ironic", "password", cfg.StrOpt),
    ("ironic", "api_max_retries", cfg.IntOpt),
    ("ironic", "valid_interfaces", cfg.ListOpt),
    ("oslo_messaging_notifications", "driver", cfg.MultiStrOpt),
]
PASSWORDS = [
    *("plain", '"quoted"', "'quoted'", "\"odd'", '" spaced "', "two words", "a=b:c", "a#b;c"),
    *("[a]", "100%", "pässword", "a$$b", r"a\$b", "ends$", "$host", "${host}x", "$username"),
    *("${ironic.username}", '"abc #1"', "abc #1", "a ;b", r"$\$host", "\u201cabc\u201d"),
    *("a\n  b", "\n  b", "a\n  # b", "$instances_path", "$debug", "$report_interval"),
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
    ["[ironic]\nusername = u\nUSERNAME = other\n[ ironic ]\nusername = other"],
    ["[ironic]\nusername = current\nuser_name = older"],
    ["[ironic]\nusername = current", "[ironic]\nuser_name = older"],
    ["[DEFAULT]\nstate_path = $pybasedir/state"],
    ["[filter_scheduler]\naggregate_image_properties_isolation_separator ="],
    ["[oslo_messaging_notifications]\ndriver = log\ndriver = messagingv2"],
    ["[ironic]\nusername = first\npassword = $username", "[ironic]\nusername = last"],
]


# Options that are there only to be referred to, with Nova's defaults.
OTHERS = [
    cfg.StrOpt("pybasedir", default=sysconfig.get_path("purelib")),
    cfg.StrOpt("instances_path", default="$state_path/instances"),
    cfg.IntOpt("report_interval", default=10),
]


def read_by_oslo_config(paths):
    """Return each option that the files set, by its section and name."""
    conf = cfg.ConfigOpts()
    conf.register_opts(OTHERS)
    for section, option, kind in OPTIONS:
        conf.register_opt(kind(option), None if section == "DEFAULT" else section)
    conf([], default_config_files=list(map(str, paths)), default_config_dirs=[], use_env=False)
    found = {}
    for section, option, _ in OPTIONS:
        group = None if section == "DEFAULT" else section
        value = (conf[group] if group else conf)[option]
        if value is not None and conf.get_location(option, group).location is cfg.Locations.user:
            found[section.lower(), option] = tuple(value) if isinstance(value, list) else value
    return found


def read_by_us(paths):
    ours, found = load_settings(paths), {}
    for section, option, _ in OPTIONS:
        if ours.origin(section, option):
            value = getattr(getattr(ours, section.lower()), option)
            found[section.lower(), option] = str(value) if isinstance(value, Path) else value
    return found


def save(folder, texts):
    paths = [folder / f"{number}.conf" for number in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_bytes(text.encode())
    return paths


@pytest.mark.parametrize("texts", FILES, ids=lambda texts: texts[-1].splitlines()[-1])
def test_files_read_as_they_do_in_oslo_config(tmp_path, texts):
    paths = save(tmp_path, texts)
    assert read_by_us(paths) == read_by_oslo_config(paths) != {}


def pick(*choices):
    return st.sampled_from(choices)


def joined(*parts):
    return st.tuples(*parts).map("".join)


NAMES = pick("$debug", "${api_max_retries}", "$pybasedir", "${ironic.username}", "$$", "\\$")
PIECES = pick(*"ab1 \t#;=:\"'[]{}\\%,\u00e4\u00a0\u201c\u201d", " #", "$ ", "\n ", "\n\t") | NAMES
TEXT = st.lists(PIECES, max_size=7).map("".join)
VALUE = TEXT | joined(pick('"'), TEXT, pick('"')) | joined(pick("'"), TEXT, pick("'"))
EQUALS = pick("=", " = ", ":", "\t: ")
NOISE = pick("", " ", "# a = b", ";[DEFAULT]") | joined(pick("log_format"), EQUALS, VALUE)
LIST = st.lists(pick("a", "b#c", "$debug"), max_size=3).flatmap(
    lambda items: joined(pick(",", " , ", ",\n  ").map(lambda c: c.join(items)), pick("", ","))
)
LINES = {
    pick("[DEFAULT]"): joined(pick("debug"), EQUALS, pick("True", "no", "'ON'", "0")),
    pick("[ironic]", "[IRONIC]"): joined(pick("password", "password", "user_name"), EQUALS, VALUE)
    | joined(pick("username"), EQUALS, pick("u", '" u "', "$debug"))
    | joined(pick("api_max_retries"), EQUALS, pick("7", "007", "+3", "1_0", '"4"'))
    | joined(pick("valid_interfaces"), EQUALS, LIST),
    pick("[vendor]", "[a]b]"): joined(pick("password", "Some key"), EQUALS, VALUE),
}
SECTION = st.one_of(
    st.tuples(heading, st.lists(line | line | NOISE, max_size=4)).map(lambda s: [s[0], *s[1]])
    for heading, line in LINES.items()
)
FILE = st.tuples(pick("\n", "\r\n", " \n"), st.lists(SECTION, min_size=1, max_size=4)).map(
    lambda file: file[0].join(line for section in file[1] for line in section)
)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(texts=st.lists(FILE, min_size=1, max_size=2))
def test_any_files_that_oslo_config_accepts_read_the_same(tmp_path_factory, texts):
    paths = save(tmp_path_factory.getbasetemp(), ["[ironic]\napi_max_retries = 1", *texts])
    try:
        theirs = read_by_oslo_config(paths)
    except (cfg.Error, RecursionError):
        assume(False)
    assert read_by_us(paths) == {key: value for key, value in theirs.items() if value != ""}
