import json

from kilonova.cli.terminal import say, show_json, table
from kilonova.objects.messages.diagnostics import ServerName

ODD = "[red]a\x1b[2J\x9b\n\u202eb"


def test_names_reach_the_terminal_as_text(capsys):
    say(ODD, *table(("Name", ">Count"), [(ODD, 1200), ("漢字", None)]))
    shown = r"[red]a\x1b[2J\x9b\n\u202eb"
    first, _, row, wide = capsys.readouterr().out.splitlines()
    assert (first, row) == (shown, f"{shown}  1,200")
    assert len(wide) == len(row) - 2


def test_json_keeps_a_name_whole_without_letting_it_act(capsys):
    show_json(ServerName("u", ODD))
    printed = capsys.readouterr().out
    assert json.loads(printed)["name"] == ODD
    assert printed.replace("\n", "").isprintable()
