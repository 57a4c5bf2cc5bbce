"""The venv that holds stock Nova and Placement, and the tasks that we run in it."""

import json
import shutil
import sys
import venv
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Self

from kilonova.testing.server import run

from ..messages import Template
from ..scenarios import RequestShape

REQUIREMENTS = Path(__file__).with_name("requirements.txt")
ROOT = Path(__file__).parents[2]


class StockEnvironment:
    """A venv with stock Nova and Placement in it."""

    def __init__(self, home: Path) -> None:
        self.bin = home.absolute() / "bin"

    @classmethod
    def install(cls) -> Self:
        """Install the pinned versions, unless they are there from an earlier run."""
        home = ROOT / ".venv-stock"
        installed = home / REQUIREMENTS.name
        if not installed.exists() or installed.read_text() != REQUIREMENTS.read_text():
            print(f"Installing stock Nova and Placement into {home.name}.", file=sys.stderr)
            venv.create(home, clear=True, symlinks=True, with_pip=True)
            run([home / "bin" / "python", "-m", "pip", "install", "-r", REQUIREMENTS])
            shutil.copy(REQUIREMENTS, installed)
        return cls(home)

    def task(self, module: str, *arguments: object) -> str:
        """Run a module of `inside`, and return what it printed."""
        name = f"{__package__}.inside.{module}"
        return run([self.bin / "python", "-m", name, *arguments], cwd=ROOT)

    def record(
        self, shapes: Sequence[RequestShape], transport_url: str, folder: Path
    ) -> dict[RequestShape, Template]:
        """Have Nova's own client write the call for each shape."""
        config = folder / "client.conf"
        config.write_text(f"[DEFAULT]\ntransport_url = {transport_url}\n")
        output = self.task("record", config, json.dumps([asdict(shape) for shape in shapes]))
        return {
            shape: Template(shape, **recorded)
            for shape, recorded in zip(shapes, json.loads(output), strict=True)
        }
