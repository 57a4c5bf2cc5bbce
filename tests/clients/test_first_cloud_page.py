"""docs/getting-started/first-cloud.md, followed as a new user would."""

import re
import shlex
from functools import partial

from kilonova.testing import wait_until

from tests.clients.stock_cli import OpenStack
from tests.support import source

PAGE = (source.ROOT / "docs/getting-started/first-cloud.md").read_text()
SESSIONS = "".join(re.findall(r"```console\n(.*?)```", PAGE, re.DOTALL))


def test_each_command_of_the_page_prints_what_the_page_shows(services):
    (services.folder / "fleet.yaml").write_text(re.search(r"```yaml\n(.*?)```", PAGE, re.S)[1])
    openstack = OpenStack(services.folder / "kilonova-state/clouds.yaml")
    env, compared = {}, 0

    def kilonova(*words):
        return services.run(*words, env=env).stdout

    for step in re.split(r"^\$ ", SESSIONS, flags=re.MULTILINE)[1:]:
        line, *shown = step.splitlines()
        printed = ""
        match shlex.split(line):
            case ["export", *words]:
                env |= dict(word.split("=") for word in words)
            case ["kilonova", *words, "&"]:
                cloud = services.start(*words, "--port", 0)
                ready = re.search("^ready.*", cloud.output(), re.MULTILINE)[0]
                printed = re.sub(r":\d+,", ":8774,", ready)
            case ["kilonova", "explain", server]:
                # The scheduler records a decision a moment after it makes it.
                printed = wait_until(partial(kilonova, "explain", server))
            case ["kilonova", *words]:
                printed = kilonova(*words)
            case ["openstack", *words]:
                printed = openstack(shlex.join(words))
            case ["kill", *_]:
                assert cloud.stop() == 0
            case ["rm", "-r", *names]:
                assert all((services.folder / name).exists() for name in names)
            case _:
                raise AssertionError(f"this test cannot run: {line}")
        # "..." stands for any lines, or for the rest of one.
        pattern = re.escape("\n".join(shown)).replace(re.escape("..."), ".*")
        assert re.fullmatch(pattern, printed.strip(), re.DOTALL), f"{line}\n{printed}"
        compared += bool(shown)
    assert compared >= 10
