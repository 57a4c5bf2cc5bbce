from tests.clients.nova_databases import nova

__all__ = ["nova"]
