"""Building kilonova's wheel, and installing it without downloading anything."""

import os
import sys
import sysconfig
import venv
from pathlib import Path

from kilonova.testing.server import run


def build_wheel(source, folder, *flags):
    """Build a source tree into a folder. Without ``--wheel``, the wheel is made from an sdist."""
    build = [sys.executable, "-m", "build", "--no-isolation", *flags]
    run([*build, "--outdir", folder, source], cwd=folder)
    [wheel] = folder.glob("*.whl")
    return wheel


def install_wheel(wheel):
    """Return the Python of a new venv beside the wheel, which borrows our dependencies."""
    folder = wheel.parent
    venv.create(home := folder / "venv", symlinks=True)
    python = home / "bin" / "python"
    pip = [sys.executable, "-m", "pip", "--python", python]
    run([*pip, "install", "--no-deps", "--no-index", wheel], cwd=folder)
    # This does not lend our editable install, whose own .pth file is not read.
    [site_packages] = home.glob("lib/*/site-packages")
    lent = {sysconfig.get_path("purelib"), sysconfig.get_path("platlib")}
    (site_packages / "dependencies.pth").write_text(os.linesep.join(lent))

    imported = run([python, "-P", "-c", "import kilonova.cli as m; print(m.__file__)"], cwd=folder)
    assert Path(imported.strip()).is_relative_to(site_packages)
    return python
