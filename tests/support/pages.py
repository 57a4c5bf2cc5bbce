"""Following a page of the docs: its fleet file is saved, and its console sessions are run."""

import re
import shlex

from . import source


def follow(services, path, fleet_name):
    """Check that each command prints what the page shows. Return the environment and the runs."""
    page = (source.ROOT / path).read_text()
    (services.folder / fleet_name).write_text(re.search(r"```yaml\n(.*?)```", page, re.S)[1])
    sessions, env, runs = "".join(re.findall(r"```console\n(.*?)```", page, re.S)), {}, []
    for step in re.split(r"^\$ ", sessions, flags=re.MULTILINE)[1:]:
        line, *shown = step.splitlines()
        program, *words = shlex.split(line)
        if program == "export":
            env |= dict(word.split("=") for word in words)
        elif words[-1] == "&":
            services.start(*words[:-1])
        else:
            runs.append(done := services.run(*words, env=env))
            # "..." stands for any lines, or for the rest of one.
            pattern = re.escape("\n".join(shown)).replace(re.escape("..."), ".*")
            is_as_shown = re.fullmatch(pattern, done.stdout.rstrip(), re.S) or not shown
            assert is_as_shown, done.stdout + done.stderr
    return env, runs
