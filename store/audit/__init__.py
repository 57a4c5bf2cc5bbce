from .checks import audit

__all__ = ["audit"]
