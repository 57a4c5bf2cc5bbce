"""The drivers that ship with kilonova. Each is loaded by its entry point. Start with ``fake``."""
