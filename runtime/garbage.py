"""How often Python looks for garbage in kilonova's processes."""

import gc


def collect_rarely() -> None:
    """Most objects here live for one request or for ever, so frequent collections find nothing."""
    gc.set_threshold(50_000, 20, 20)
