"""The unmodified ``openstack`` command.

Most of a run's time goes in imports, so each is forked from a process that has done them.
"""

import json
import multiprocessing
import os
import shlex
import sys
from pathlib import Path


class OpenStack:
    def __init__(self, clouds_file: Path, cloud: str = "kilonova") -> None:
        self._folder = clouds_file.parent
        self._environment = {
            "OS_CLIENT_CONFIG_FILE": str(clouds_file),
            "OS_CLOUD": cloud,
            "XDG_CACHE_HOME": str(self._folder / "cache"),
        }
        self._processes = multiprocessing.get_context("forkserver")
        self._processes.set_forkserver_preload(["tests.clients.cli_imports"])

    def __call__(self, command: str) -> str:
        """Return the output of a command that must succeed."""
        code, out, err = self._run(command)
        assert code == 0, f"openstack {command}\n{out}{err}"
        return out

    def json(self, command: str):
        return json.loads(self(f"{command} -f json"))

    def refusal(self, command: str) -> str:
        code, out, err = self._run(command)
        assert code != 0, f"openstack {command}\n{out}"
        return out + err

    def _run(self, command: str) -> tuple[int, str, str]:
        out, err = self._folder / "stdout", self._folder / "stderr"
        arguments = shlex.split(command), self._environment, out, err
        process = self._processes.Process(target=_main, args=arguments, daemon=True)
        process.start()
        process.join()
        return process.exitcode, out.read_text(), err.read_text()


def _main(argv: list[str], environment: dict[str, str], out: Path, err: Path) -> None:
    from openstackclient import shell

    for name in [name for name in os.environ if name.startswith("OS_")]:
        del os.environ[name]
    os.environ.update(environment)
    with out.open("w") as stdout, err.open("w") as stderr:
        os.dup2(stdout.fileno(), 1)
        os.dup2(stderr.fileno(), 2)
    sys.argv = ["openstack", *argv]
    sys.exit(shell.main(argv))
