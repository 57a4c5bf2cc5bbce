from pathlib import Path

import pytest
from kilonova.fleet import FleetError, read_fleet


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Read text or bytes as the file named fleet."""
    monkeypatch.chdir(tmp_path)

    def read(content):
        Path("fleet").write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_fleet(Path("fleet"))

    return read


@pytest.fixture
def refusal(read):
    def refusal(content):
        with pytest.raises(FleetError) as caught:
            read(content)
        return str(caught.value)

    return refusal
