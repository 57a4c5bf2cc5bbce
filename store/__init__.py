"""SQL, the only truth: the schema, the ledger of claims, and the change feed."""

from .store import Store, open_store

__all__ = ["Store", "open_store"]
