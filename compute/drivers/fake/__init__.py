from .driver import FakeDriver

__all__ = ["FakeDriver"]
