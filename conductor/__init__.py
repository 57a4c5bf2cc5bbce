"""Builds and deletes, and the agents' only door to the store."""
