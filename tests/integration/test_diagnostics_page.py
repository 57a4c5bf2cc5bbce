"""docs/getting-started/diagnostics.md, followed as a new user would."""

import json
import re
import shlex

from tests.support import source

PAGE = (source.ROOT / "docs/getting-started/diagnostics.md").read_text()
SESSIONS = "".join(re.findall(r"```console\n(.*?)```", PAGE, re.DOTALL))


def test_each_command_of_the_page_prints_what_the_page_shows(services):
    (services.folder / "stand-in.yaml").write_text(re.search(r"```yaml\n(.*?)```", PAGE, re.S)[1])
    env, compared = {}, 0
    for step in re.split(r"^\$ ", SESSIONS, flags=re.MULTILINE)[1:]:
        line, *shown = step.splitlines()
        program, *words = shlex.split(line)
        if program == "export":
            env |= dict(word.split("=") for word in words)
        elif words[-1] == "&":
            services.start(*words[:-1])
        else:
            done = services.run(*words, env=env)
            assert done.returncode == ("--apply" in words), done.stderr
            # "..." stands for any lines, or for the rest of one.
            pattern = re.escape("\n".join(shown)).replace(re.escape("..."), ".*")
            assert re.fullmatch(pattern, done.stdout.rstrip(), re.S) or not shown, done.stdout
            compared += bool(shown)
    assert compared >= 7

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
