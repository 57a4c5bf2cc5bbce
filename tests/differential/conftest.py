import gc

import pytest

from .stock_nova import Nova


@pytest.fixture(scope="session")
def nova():
    """Nova's databases can be configured only once in a process."""
    stock = Nova()
    gc.freeze()  # or every full collection walks all that Nova imported
    return stock
