from pathlib import Path

import pytest
from kilonova.settings import SettingsError, load_settings


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Load texts or bytes as the files 1.conf, 2.conf, ..."""
    monkeypatch.chdir(tmp_path)

    def load(*contents, **overrides):
        paths = [Path(f"{number}.conf") for number in range(1, len(contents) + 1)]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_settings(paths, overrides)

    return load


@pytest.fixture
def refusal(load):
    def refusal(*contents, **overrides):
        with pytest.raises(SettingsError) as caught:
            load(*contents, **overrides)
        return str(caught.value)

    return refusal
