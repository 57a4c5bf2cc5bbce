"""docs/getting-started/diagnostics.md, followed as a new user would."""

import json

from tests.support.pages import follow


def test_each_command_of_the_page_prints_what_the_page_shows(services):
    env, runs = follow(services, "docs/getting-started/diagnostics.md", "stand-in.yaml")
    assert len(runs) >= 7
    assert [done.returncode for done in runs] == ["--apply" in done.args for done in runs]

    assert (
        json.loads(services.run("capacity", "--flavor", "db", "--json", env=env).stdout)["fits"]
        == 0
    )
    for words, cause in [
        (("explain", "--flavor", "wbe"), "no flavor 'wbe'. The nearest is 'web'"),
        (("tree", "--os-cloud", "kilonva"), "The nearest is 'kilonova'"),
    ]:
        done = services.run(*words, env=env)
        assert (done.returncode, cause in done.stderr) == (1, True), done.stderr
