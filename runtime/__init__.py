"""Assembles services, and runs them until they are stopped."""

SERVICES = ("api", "conductor", "scheduler", "compute")
