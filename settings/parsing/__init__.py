"""Reads configuration files. Start with ``ini``; ``settings.loading`` puts the steps together."""
